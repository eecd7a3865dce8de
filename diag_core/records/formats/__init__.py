"""One reader a format: ``read(path, out)``, which hands its samples to a `Builder` in chunks."""
