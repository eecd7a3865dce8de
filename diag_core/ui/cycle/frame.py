"""What the views of the Cycle page share: the selected record, its alignment, and choosing channels and cycles."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from diag_core.datasets.entry import is_healthy
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records import Channel, Record
from diag_core.signals.cycles import Cycles
from diag_core.signals.spans import require_signal
from diag_core.signals.synchronous import MAX_CYCLES, sample_cycles, take_cycles
from diag_core.ui.cycle.anchoring import anchor_control
from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.pickers import aligned
from diag_core.ui.widgets import choose, choose_range, notes, table


@dataclass(frozen=True)
class Selection:
    records: pd.DataFrame
    record_id: str
    record: Record
    controls: DeltaGenerator
    """The row above the answer, for the view's own choices."""


View = Callable[[Selection], None]


def in_angle(view: Callable[[Selection, Cycles], None]) -> View:
    """Wrap a view that needs crank angle: align the record first, or say why that fails, and show its notes."""

    def show(selection: Selection) -> None:
        try:
            cycles = aligned(selection.record_id)
        except CrankscopeError as error:
            _explain_refusal(selection, error)
            return
        anchor_control(cycles, selection.record_id, selection.records, selection.controls)
        with messages():
            view(selection, cycles)
        notes(cycles.notes)
        _list_dropped(cycles)

    return show


def in_time(view: View) -> View:
    """Wrap a view that needs no crank angle. A record sampled in angle gets the time axis that its speed implies."""

    def show(selection: Selection) -> None:
        if selection.record.rig and selection.record.in_angle:
            with suppress(CrankscopeError):  # the views in angle say why; these can count samples
                cycles = aligned(selection.record_id)
                selection = replace(selection, record=cycles.record) if cycles.track.clocked else selection
        view(selection)

    return show


def pick_channel(selection: Selection, channels: Sequence[Channel]) -> Channel:
    by_key = {channel.key: channel for channel in channels}
    if not by_key:
        raise MissingSettingError(
            "no channel can be shown here",
            "Give a channel its role on the Records page",
            selection.record.name,
        )
    with selection.controls:
        channel = by_key[choose("Channel", list(by_key), key="channel", width=170)]
    require_signal(channel)
    return channel


def pick_cycles(selection: Selection, cycles: Cycles, limit: int = MAX_CYCLES) -> tuple[Cycles, str]:
    """At most ``limit`` cycles from a range of the user's, and the words that say which they are."""
    first, last = 1, len(cycles)
    if last > 1:
        with selection.controls:
            first, last = choose_range("Cycles", (1, last), key="cycles", width=190)
    ranged = take_cycles(cycles, slice(first - 1, last))
    words = f"cycles {first:,} to {last:,}" if first < last else f"cycle {first:,}"
    if len(ranged) == len(cycles) > 1:
        words = f"{last:,} cycles"
    if len(ranged) > limit:
        words = f"a sample of {limit} from {words}"
    return sample_cycles(ranged, limit), words


def most_similar_first(selection: Selection) -> pd.DataFrame:
    """The other records: those of the same rig first, then healthy ones, then by the conditions they share."""
    others = selection.records.drop(index=selection.record_id)
    conditions = workspace().conditions()
    similarity = pd.DataFrame(
        {
            "rig": others["rig"] == selection.records.at[selection.record_id, "rig"],
            "healthy": others["label"].map(is_healthy),
            "conditions": (conditions == conditions.loc[selection.record_id]).sum(axis=1),
        },
        index=others.index,
    )
    return others.loc[similarity.sort_values(list(similarity), ascending=False, kind="stable").index]


def _explain_refusal(selection: Selection, error: CrankscopeError) -> None:
    st.warning(plain(error), icon=":material/sync_problem:")
    st.caption("The time trace, the spectrum and the log-mel need no crank angle.")
    st.page_link(
        "pages/Records.py",
        label="Set this record's rig on the Records page",
        icon=":material/arrow_forward:",
        query_params={"record": selection.record_id, "edit_rig": "True"},
    )


def _list_dropped(cycles: Cycles) -> None:
    if cycles.dropped:
        with st.expander(f"Dropped cycles and stretches: {len(cycles.dropped):,}"):
            rows = [(dropped.time_s, dropped.reason) for dropped in cycles.dropped]
            table(pd.DataFrame(rows, columns=["From (s)", "Reason"]), "dropped-cycles")
