"""The gate in front of every page of a shared server."""

import logging

import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.resources import LOOPBACK
from diag_core.sharing import current_sharing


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
