"""The frame of every page: its title, the sign-in gate, its workspace, and errors shown as messages."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import streamlit as st

from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.files import PARTIAL_PREFIX
from diag_core.resources import LOOPBACK
from diag_core.sharing import current_sharing
from diag_core.workspace import Workspace
from diag_core.workspace.catalog import default_folder

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="none" stroke="#2E8FCB" stroke-width="2">'
    '<path d="M0 13h3c3 0 3-11 5-11s2 11 5 11h3"/></svg>'
)
SHOWN_RECORD = "shown_record"
"""The key in the session's state of the name of the record that this run of the page shows."""
_TIGHTER = """<style>
[data-testid=stMainBlockContainer] { padding: 4.2rem 2.5rem 3rem }
:has(> .st-key-unseen) { display: none }
/* The same size with and without focus, or the box loses a line under the next click, which then misses. */
[data-testid=stMultiSelect] input {
  position: static !important; flex: 1 1 2rem !important; width: 2rem !important; min-width: 2rem !important
}
</style>"""
REPEATABLE = "repeatable"
"""The key of a container whose buttons are meant to be clicked in quick succession."""
# A double click's second half would land on whatever button the first half moved under the pointer.
_ONE_CLICK = """<script>
window.ignoreSecondClick ??= event => {
  const button = event.target.closest?.("[data-testid=stButton], [data-testid=stFormSubmitButton]");
  if (event.detail > 1 && button && !button.closest(".st-key-repeatable")) event.stopPropagation();
};
document.addEventListener("click", window.ignoreSecondClick, true);
</script>"""
_OPTION = re.compile(r' \(--[a-z](?:"[^"]*"|[^()"])*\)')
_SCRATCH_FOLDER = rf"[\\/]scratch[\\/]{re.escape(PARTIAL_PREFIX)}\w+(?:[\\/][^\\/\s]+(?=[\\/]))?[\\/]?"


def for_pages(message: str) -> str:
    """A message without what only a command's user needs: its options, and the workspace's scratch folders.

    Every message names an option in brackets, as in "Give a rough speed (--rpm)", so it reads well without.
    """
    if PARTIAL_PREFIX in message:
        message = re.sub(re.escape(str(default_folder())) + _SCRATCH_FOLDER, "", message)
    return _OPTION.sub("", message)


def plain(text: object) -> str:
    """A user's text, or a message `for_pages`, as Markdown shows it literally. Labels, captions and alerts need it."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(for_pages(str(text)).split()))
    # Links, emoji and arrows are found after escapes are undone; a word joiner parts them unseen.
    return re.sub(r"(\\:(?=\S)|\\@|(?<=www)\\\.|\\-(?=\\[->])|\\<(?=\\[-=]))", "\\1\u2060", escaped)


@contextmanager
def messages() -> Iterator[None]:
    """Show an error inside as a message in its place, and go on after the block."""
    try:
        with about():
            yield
    except MissingSettingError as error:
        st.info(plain(error), icon=":material/tune:")
    except CrankscopeError as error:
        st.error(plain(error), icon=":material/error:")
    except Exception as error:
        logging.getLogger(__name__).exception("A page failed")
        st.error(
            plain(
                f"Crankscope itself failed here ({type(error).__name__}). The server's log has the details."
            )
        )


@contextmanager
def page(title: str, *, stop_at_dead_link: bool = True) -> Iterator[None]:
    """Frame a page. If its URL names a deleted record or model, say so rather than show another."""
    from diag_core.ui.links import report_dead_links

    st.set_page_config(page_title=f"{title} · Crankscope", page_icon=_ICON, layout="wide")
    st.html(_TIGHTER)
    with st.container(key="unseen"):
        st.html(_ONE_CLICK, unsafe_allow_javascript=True)
    st.session_state.pop(SHOWN_RECORD, None)
    st.header(title, anchor=False)
    require_user()
    dead = False
    with st.container(), messages():
        dead = report_dead_links(workspace())
    if dead and stop_at_dead_link:
        st.stop()
    with messages():
        yield


def workspace() -> Workspace:
    """The workspace that this server was started on."""
    return Workspace()


def nothing_yet(message: str, target: str, link: str) -> NoReturn:
    """End an empty page by saying what to do next, with a link to the page ``target``."""
    st.info(message)
    st.page_link(f"pages/{target}.py", label=link, icon=":material/arrow_forward:")
    st.stop()


def require_user() -> None:
    """End the page here unless its reader may see it."""
    try:
        sharing = current_sharing()
    except CrankscopeError as error:
        logging.getLogger(__name__).error("%s", error)
        st.error("The server's sharing file is not valid. Its log has the details.")
        st.stop()
    if sharing is None:
        if st.get_option("server.address") in LOOPBACK:
            return
        st.error("This server can be reached by others and has no sign-in. Start it with `crankscope serve`.")
    elif not st.user.get("is_logged_in"):
        st.markdown("Sign in to use this workbench.")
        st.button("Sign in", type="primary", on_click=st.login)
    else:
        with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
            st.text(st.user.get("email", ""))
            st.button("Sign out", type="tertiary", on_click=st.logout)
        if sharing.admits(st.user):
            return
        st.error(
            "This account is not on the list of users, or its address is not verified. Ask the server's owner."
        )
    st.stop()
