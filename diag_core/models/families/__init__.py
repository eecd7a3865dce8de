"""One file a family. Each registers its models when imported."""
