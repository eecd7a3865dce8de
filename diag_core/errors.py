"""The exceptions that Crankscope raises for anything that a user can put right."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

DISK_FULL = ("there is no room on the disk, and nothing was saved", "Free some space, or use another disk")
READ_ONLY = ("this place is read-only, and nothing was saved", "Use a folder that can be written to")
NO_MEMORY = (
    "there is not enough memory, and nothing was saved",
    "Close other programs, or use fewer or shorter records",
)
MACHINE_FAULTS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), DISK_FULL),
    errno.EROFS: READ_ONLY,
    errno.ENOMEM: NO_MEMORY,
    errno.EACCES: ("permission denied", "Get permission to use it, or use another folder"),
    errno.EMFILE: ("too many files are open", "Raise the limit with ulimit -n"),
}
"""The cause and remedy of each system error that says nothing about a file's contents."""
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "bad_alloc")


class CrankscopeError(Exception):
    """Something that the user can put right, such as a damaged file or a wrong setting.

    Parameters
    ----------
    cause
        What is wrong.
    remedy
        What to do about it.
    file
        The file that it concerns, if any. All three are kept as attributes.

    Examples
    --------
    >>> import crankscope as cs
    >>> print(cs.CrankscopeError("the file is empty", "Export the record again", "run.csv"))
    run.csv: the file is empty. Export the record again.
    """

    def __init__(self, cause: str, remedy: str, file: str | Path | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause.rstrip(".")
        self.remedy = remedy.rstrip(".")
        self.file = file

    def __str__(self) -> str:
        cause = f"{self.file}: {self.cause}" if self.file else self.cause[:1].upper() + self.cause[1:]
        return f"{cause}. {self.remedy}."

    @property
    def reason(self) -> str:
        """The cause and the remedy without the file, for a row or a sentence that names it already."""
        return f"{self.cause}. {self.remedy}."


class MissingSettingError(CrankscopeError):
    """A result needs something that the rig file does not give. Other results may still be possible."""


class NoEngineError(CrankscopeError):
    """A sound or vibration signal holds no running engine: only silence, noise, hum, speech or music."""


class AmbiguousSpeedError(CrankscopeError):
    """A signal fits several engine speeds, and only the user can say which is right.

    Parameters
    ----------
    cause, remedy, file
        As for `CrankscopeError`.
    rpm
        The speeds that fit, the likeliest first. It is kept as an attribute.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.AmbiguousSpeedError("the pulse may be a cam or an index", "Say which", rpm=(800, 1600)).rpm
    (800, 1600)
    """

    def __init__(
        self, cause: str, remedy: str, file: str | Path | None = None, *, rpm: tuple[float, ...] = ()
    ) -> None:
        super().__init__(cause, remedy, file)
        self.rpm = rpm


class DamagedRecordError(CrankscopeError):
    """A record's samples in the workspace are missing, cut short or changed."""

    def __init__(self, file: str | Path | None = None) -> None:
        remedy = "Import its file again, or restore a backup: either mends it, and keeps its label and rig"
        super().__init__("the stored record is damaged", remedy, file)
        self.args = (file,)


class WheelMismatchError(CrankscopeError):
    """A crank signal shows another wheel than the rig file gives, so the rig's speed would be wrong."""


class DiskFullError(CrankscopeError):
    """The disk is full. A batch stops at this, where it would skip a bad file."""


class NoMemoryError(CrankscopeError):
    """Memory ran out. That says nothing about the file, so another attempt may succeed."""


@contextmanager
def about(file: str | Path | None = None) -> Iterator[None]:
    """Name ``file`` in any error inside that names none, and turn system errors and lack of memory into ours."""
    try:
        yield
    except CrankscopeError as error:
        error.file = error.file or file
        raise
    except OSError as error:
        other = (error.strerror or str(error)).lower(), "Check the path, its permissions and the free space"
        words = MACHINE_FAULTS.get(error.errno or 0, other)
        kind = {DISK_FULL: DiskFullError, NO_MEMORY: NoMemoryError}.get(words, CrankscopeError)
        raise kind(*words, file or error.filename) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise NoMemoryError(*NO_MEMORY, file) from error


def is_out_of_memory(error: Exception) -> bool:
    """Whether an allocation failed. PyTorch's allocators raise a `RuntimeError`, each in its own words."""
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in _OUT_OF_MEMORY)


def suggest(given: str, allowed: Iterable[str]) -> str:
    """A remedy for a name that is not allowed: the nearest one, or else all of them."""
    names = {name.casefold(): name for name in allowed}
    near = get_close_matches(given.casefold(), names, n=1)
    near = near or [name for name in names if name.startswith(given.casefold())]
    if near:
        return f"Use '{names[near[0]]}' if that is what you meant"
    return f"Use one of: {', '.join(names.values())}"


def check_range(name: str, value: float, lowest: float, highest: float) -> None:
    """Refuse a setting outside its limits, or one that is no number."""
    if not lowest <= value <= highest:
        raise CrankscopeError(
            f"{value:g} is not possible for {name}", f"Give a value from {lowest:g} to {highest:g}"
        )
