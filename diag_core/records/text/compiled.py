"""A parser for rows of plain numbers, compiled by numba, for files large enough to repay loading it.

Arrow and pandas first find every cell and then convert it. This does both in one pass, eight digits at a
time, and gives up on anything unusual.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from diag_core.numba_cache import tolerate_cache_faults
from diag_core.records.text.layout import SPACES, Layout

tolerate_cache_faults()

_U = np.uint64
_ONE = _U(1)
_NEWLINE, _RETURN, _TAB, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _ZERO, _LOWER_E = b'\n\r\t "#+-0e'
_WHOLE_POWERS = np.array([10**n for n in range(9)], np.uint64)
_REACH = 250
_POWERS = np.array([float(Fraction(10) ** n) for n in range(-_REACH, _REACH + 1)])
_POWER_RESTS = np.array([float(Fraction(10) ** n - Fraction(p)) for n, p in enumerate(_POWERS, -_REACH)])
"""The rounding error of each of `_POWERS`."""


def parse(chunk: bytes, layout: Layout) -> list[np.ndarray] | None:
    """The columns of a chunk of whole lines, or None if it has anything but rows of plain numbers."""
    text = np.frombuffer(chunk, np.uint8)
    if layout.stamps or not chunk.endswith(b"\n"):
        return None
    slots = np.full(layout.width, -1)
    slots[list(layout.columns)] = range(len(layout.columns))
    lines = np.count_nonzero(text == _NEWLINE)
    if lines * len(layout.columns) > len(chunk):
        return None
    table = np.empty((len(layout.columns), lines))
    delimiter = -1 if layout.dialect.delimiter == SPACES else ord(layout.dialect.delimiter)
    rows = _rows(text, delimiter, ord(layout.dialect.decimal), slots, table)
    return None if rows < 0 else list(table[:, :rows])


@intrinsic
def _eight_bytes(typing_context: Any, text: Any, at: Any) -> Any:
    """The little-endian word at any index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, at), generate


@intrinsic
def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    """How many of a word's lowest bits are zero: 64 for zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic
def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return types.float64(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


@njit(inline="always")
def _digits(text: np.ndarray, at: np.uint64, value: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Append the digits at ``at`` to ``value``: where they end, and the new value."""
    while _U(text[at]) - _U(_ZERO) < _U(10):
        value = value * _U(10) + (_U(text[at]) - _U(_ZERO))
        at += _ONE
    return at, value


@njit(inline="always")
def _many_digits(text: np.ndarray, at: np.uint64, value: np.uint64) -> tuple[np.uint64, np.uint64]:
    """As `_digits`, but a word at a time, so that their number costs no mispredicted branch."""
    while at + _U(8) <= _U(len(text)):
        word = _eight_bytes(text, at) ^ _U(0x3030303030303030)  # type: ignore[call-arg]
        others = ((word + _U(0x7676767676767676)) | word) & _U(0x8080808080808080)
        count = _trailing_zeros(others) >> _U(3)  # type: ignore[call-arg]
        word = (word << (_U(32) - _U(4) * count)) << (_U(32) - _U(4) * count)
        word = (word * _U(10) + (word >> _U(8))) & _U(0x00FF00FF00FF00FF)
        word = (word * _U(100) + (word >> _U(16))) & _U(0x0000FFFF0000FFFF)
        word = (word * _U(10_000) + (word >> _U(32))) & _U(0xFFFFFFFF)
        value = value * _WHOLE_POWERS[count] + word
        at += count
        if others:
            return at, value
    return _digits(text, at, value)


@njit(inline="always")
def _scaled(mantissa: np.uint64, power: np.int64) -> float:
    """``mantissa * 10 ** power``: exactly rounded where both are exact floats, else from 104 bits."""
    if mantissa < _U(2**53) and -22 <= power <= 0:
        return float(np.int64(mantissa)) / _POWERS[_U(_REACH - power)]
    high = float(mantissa)
    low = float(np.int64(mantissa - _U(high)))
    scale, rest = _POWERS[_U(_REACH + power)], _POWER_RESTS[_U(_REACH + power)]
    product = high * scale
    return product + (_fused(high, scale, -product) + (high * rest + low * scale))  # type: ignore[call-arg]


@njit(inline="always")
def _number(text: np.ndarray, start: np.uint64, point: int) -> tuple[np.uint64, float]:
    """The number at ``start`` and where it ends; ``start`` and NaN if there is none that fits 19 digits."""
    negative = text[start] == _MINUS
    first = start + _U(negative | (text[start] == _PLUS))
    at, mantissa = _digits(text, first, _U(0))
    count, power = np.int64(at - first), np.int64(0)
    if text[at] == point:
        end, mantissa = _many_digits(text, at + _ONE, mantissa)
        at, power = end, -np.int64(end - at - _ONE)
        count -= power
    if count > 19:
        while text[first] == _ZERO or text[first] == point:
            count -= text[first] == _ZERO
            first += _ONE
    if text[at] | 32 == _LOWER_E:
        sign = text[at + _ONE]
        first = at + _ONE + _U((sign == _MINUS) | (sign == _PLUS))
        at, exponent = _digits(text, first, _U(0))
        power += np.int64(exponent) * (1 - 2 * (sign == _MINUS))
        count *= 0 < at - first < 4
    if not 0 < count <= 19 or abs(power) > _REACH:
        return start, np.nan
    return at, _scaled(mantissa, power) * (1 - 2 * negative)


@njit(inline="always")
def _past_blanks(text: np.ndarray, at: np.uint64, delimiter: int) -> np.uint64:
    while text[at] != delimiter and (text[at] == _SPACE or text[at] == _RETURN or text[at] == _TAB):
        at += _ONE
    return at


# Without _nrt=False, numba counts references to the text for every cell. The option is private, so
# pyproject.toml bounds numba's version.
@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
def _rows(text: np.ndarray, delimiter: int, point: int, slots: np.ndarray, table: np.ndarray) -> int:
    """Fill ``table`` (slot, row), and return the number of rows, or -1 to give up."""
    at, row = _U(0), _U(0)
    while at < _U(len(text)):
        at = _past_blanks(text, at, delimiter)
        if text[at] == _NEWLINE:
            at += _ONE
            continue
        filled = False
        for slot in slots:
            if text[at] <= _SPACE:
                at = _past_blanks(text, at, delimiter)
            start = at
            if slot >= 0:
                at, table[_U(slot), row] = _number(text, at, point)
                filled |= at != start
            else:
                while text[at] != delimiter and text[at] != _NEWLINE and (delimiter > 0 or text[at] > _SPACE):
                    if text[at] == _QUOTE or text[at] == _HASH:
                        return -1
                    at += _ONE
            if text[at] == delimiter:
                at += _ONE
            elif text[at] != _NEWLINE:
                end = _past_blanks(text, at, delimiter)
                if text[end] != delimiter and text[end] != _NEWLINE and (delimiter > 0 or end == at):
                    return -1
                at = end + _U(text[end] == delimiter)
        while text[at] != _NEWLINE:
            if text[at] != delimiter and text[at] > _SPACE:
                return -1
            at += _ONE
        if not filled:
            return -1
        at, row = at + _ONE, row + _ONE
    return int(np.int64(row))
