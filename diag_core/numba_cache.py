"""Makes numba's cache of compiled code optional, for our kernels and for librosa's.

numba raises an error where it finds no folder to write to, or a cache file that was cut short. It has no setting
for this, so its `Cache` class is wrapped, and pyproject.toml bounds its version.
"""

from contextlib import suppress
from functools import cache
from typing import Any


@cache
def tolerate_cache_faults() -> None:
    """Call this before defining or importing a cached kernel. One whose cache fails is compiled afresh."""
    from numba.core.caching import Cache

    start, load, save = Cache.__init__, Cache.load_overload, Cache.save_overload

    def start_or_disable(self: Any, py_func: Any) -> None:
        try:
            start(self, py_func)
        except RuntimeError:
            self.disable()

    def load_or_reset(self: Any, *arguments: Any) -> Any:
        with suppress(Exception):
            return load(self, *arguments)
        with suppress(OSError):
            self.flush()
        return None

    def save_if_possible(self: Any, *arguments: Any) -> None:
        with suppress(Exception):
            save(self, *arguments)

    wrapped = {
        "__init__": start_or_disable,
        "load_overload": load_or_reset,
        "save_overload": save_if_possible,
    }
    for name, method in wrapped.items():
        setattr(Cache, name, method)
