"""A script, ``FILE FOLDER``, that writes a Dewesoft file's channels as flat files and a JSON list."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHUNK = 2**19
NO_LIBRARY = 3


def export(path: str, folder: Path) -> None:
    try:
        import dwdatareader
    except (NotImplementedError, OSError):
        sys.exit(NO_LIBRARY)

    listed = []
    with dwdatareader.DWFile(path) as file:
        for at, (name, channel) in enumerate(file.items()):
            plain = type(channel) is dwdatareader.DWChannel and channel.array_size == 1
            with (folder / f"{at}.times").open("wb") as times, (folder / f"{at}.values").open("wb") as values:
                try:
                    for chunk in _chunks(channel) if plain else []:
                        times.write(chunk[0].data)
                        values.write(chunk[1].data)
                except dwdatareader.DWError:
                    plain = False
            listed.append([name, channel.unit, channel.sample_rate if plain else None])
    (folder / "channels.json").write_text(json.dumps(listed))


def _chunks(channel: Any) -> Iterator[Any]:
    """Times and values. The library slices by time, and only a channel with a rate."""
    if channel.sample_rate:
        for start in range(0, channel.number_of_samples, CHUNK):
            yield channel.scaled(T1=(start + 0.5) / channel.sample_rate, count=CHUNK)
    elif channel.number_of_samples:
        yield channel.scaled()


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
