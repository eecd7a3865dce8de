"""The sentence for each kind of reader's note."""

from collections.abc import Mapping
from typing import Any

from diag_core.words import some_names

_GIVE_RATE = "give rate_hz at the top of the rig file"
_SENTENCES = {
    "cut_short": "The file is cut short: it holds {held}.",
    "unreadable_tail": "The file's tail of {size_bytes:,} bytes cannot be read as samples, and is left out.",
    "stale_size": "The header declares {declared:,} samples, as after a recorder's crash. All {found:,} are read.",
    "left_out": "Left out, as {reason}: {names}.",
    "not_signals": "Left out, as {reason}: {names}.",
    "marks": "Lines that hold the instrument's own marks, such as '{first}', are passed over: {count:,} in all.",
    "lost_samples": "The sample counter skips {count:,} samples, so the steps are uneven.",
    "missing_times": "Column '{channel}' lacks {count:,} of its times, which are interpolated from their neighbours.",
    "unusable_times": "The times of '{channel}' give no rate: {cause}.",
    "unknown_axis": "The axis of '{channel}' is in {axis}, which is no known unit of time or angle. "
    f"If it is a time, {_GIVE_RATE}.",
    "assumed_time_unit": "'{channel}' states no known unit, and is taken as the time in {unit}. If that is "
    f"wrong, give it its role and unit in the rig file, or {_GIVE_RATE}.",
    "assumed_rate": "The step of {names} is taken as {step_s:g} s, but the file does not confirm it. "
    f"If that is wrong, {_GIVE_RATE}.",
    "rate_conflict": "The file states {stated_hz:,.6g} Hz, but its times, which are used, give {rate_hz:,.6g} Hz.",
    "rate_replaced": "The rig's rate of {rate_hz:,.10g} Hz replaces the file's {stated_hz:,.10g} Hz.",
    "unit_conflict": "Channel '{channel}' is labelled {unit}, which is used, but the file's system of units is "
    "'{system}'. Check its level.",
    "unit_replaced": "The file gives '{channel}' in {unit}, so the rig's {rig_unit} is not used.",
    "unit_not_converted": "The file gives '{channel}' in {unit}, which cannot be converted, so its numbers are "
    "taken as {rig_unit}. If that is wrong, give its scale in the rig file.",
    "changed_setting": "The file changes {setting} of '{channel}' after sample {sample:,}, but its last value is "
    "used throughout, so the samples before that are wrong. Leave them out, or save one part a file.",
    "already_scaled": "The file gives '{channel}' in {unit} already, so the rig's scale and offset are not applied.",
    "unscaled": "Channel '{channel}' holds raw values with no unit, because its scaling ({scaling}) cannot be "
    "applied. Export it scaled, or give its scale and unit in the rig file.",
    "unread_calibration": "The file may hold a calibration in {names}, which is not applied. "
    "If levels matter, give each channel's scale and unit in the rig file.",
}
_REASONS = {
    "empty": "empty",
    "text": "text",
    "not_plain": "not plain numbers",
    "not_numbers": "they are not numbers",
    "not_real": "they are no vector or matrix of real numbers",
    "short": "too short to be signals",
    "spectra": "spectra",
    "pickles": "pickled objects can run code",
    "objects": "only MATLAB can open tables and other objects (save them as plain arrays)",
    "links": "links to other files are not followed",
    "no_time_signal": "Dewesoft's library gives no time signal for them",
    "further_tracks": "only the first sound track is read",
}


def describe_note(kind: str, channel: str | None, values: Mapping[str, Any]) -> str:
    """Whole sentences that can be shown alone."""
    if "sentence" in values:
        return str(values["sentence"])
    words = {**values, "channel": channel}
    if "names" in values:
        names = values["names"]
        words["names"] = some_names(names, 5)
    if "reason" in values:
        words["reason"] = _REASONS[values["reason"]]
    if kind == "cut_short":
        found, declared = values["found"], values["declared"]
        words["held"] = (
            f"{found:,} of the {declared:,} samples that it declares" if declared else f"{found:,} samples"
        )
    if kind == "unknown_axis":
        words["axis"] = f"'{values['unit']}'" if values["unit"] else "a unit that it does not state"
    return _SENTENCES[kind].format_map(words)
