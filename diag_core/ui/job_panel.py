"""A lane's jobs on a page: progress, time left and cancel while they run, and the outcome after."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from diag_core.jobs import Job, JobQueue
from diag_core.progress import Progress
from diag_core.ui.page import messages, plain

POLL_S = 1.0
BAR_EVERY_S = 0.4


def job_panel(
    queue: JobQueue,
    details: Callable[[Job], None],
    *,
    ended: int = 3,
    matching: Mapping[str, Any] | None = None,
) -> None:
    """Show the active jobs and the last few ``ended`` ones. ``details`` draws what is particular to a job.

    An ended job is shown only if it ran with the arguments in ``matching``, so that no result stands under
    choices that did not make it. The state is on disk, so it is the same after a refresh. The whole page reruns
    when a job ends.
    """
    jobs = queue.jobs()
    active = [job.id for job in jobs if job.active]

    def card(job: Job) -> None:
        with st.container(border=True), messages():
            _heading(queue, job)
            details(job)

    @st.fragment(run_every=POLL_S)
    def poll() -> None:
        running = [job for job in queue.jobs() if job.active]
        if [job.id for job in running] != active:
            st.rerun()
        for job in reversed(running):
            card(job)

    # Ended jobs stay outside the fragment: a second click there would redraw it on a page that has since changed.
    with st.container():
        if active:
            poll()
        for job in [job for job in jobs if not job.active and job.ran_with(matching or {})][:ended]:
            card(job)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """For work done in the page itself. Quick work shows nothing, and any other choice cancels it."""
    place, started_s = st.empty(), time.monotonic()
    shown_s = started_s

    def show(fraction: float, message: str) -> None:
        nonlocal shown_s
        if time.monotonic() > shown_s + BAR_EVERY_S:
            shown_s = time.monotonic()
            left_s = (shown_s - started_s) * (1 / fraction - 1) if fraction > 0.02 else None
            text = f"{message}{_time_left(left_s)} · choose anything else to cancel"
            place.progress(min(max(fraction, 0.0), 1.0), plain(text))

    try:
        yield show
    finally:
        place.empty()


def _heading(queue: JobQueue, job: Job) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{plain(job.title)}**", width="stretch")
        if job.active:
            asked = queue.cancel_asked(job.id)
            st.button("Cancel", key=f"cancel:{job.id}", on_click=queue.cancel, args=(job.id,), disabled=asked)
        else:
            if job.state != "done" and any(queue.saves(job.id).glob("*")):
                st.button("Resume", key=f"go-on:{job.id}", on_click=queue.resume, args=(job,))
            st.button(
                "Dismiss", key=f"dismiss:{job.id}", on_click=queue.dismiss, args=(job.id,), type="tertiary"
            )
    if job.active:
        st.progress(min(max(job.fraction, 0.0), 1.0), plain(job.message + _time_left(job.seconds_left)))
    elif job.state == "failed":
        st.error(plain(job.message), icon=":material/error:")
    elif job.state == "cancelled":
        st.info("Cancelled.")


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f" · about {seconds:.0f} s left" if seconds < 90 else f" · about {seconds / 60:.0f} min left"
