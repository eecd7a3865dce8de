"""``crankscope serve``"""

import os
import socket
import sys
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Annotated, Any
from urllib.parse import quote

import typer

from diag_core.commands.common import WorkspaceOption
from diag_core.errors import CrankscopeError
from diag_core.resources import APP_FOLDER, LOOPBACK

TOKEN_VARIABLE = "CRANKSCOPE_TOKEN"
"""Gives the link a token of your own choice, which then stays the same at each start."""


def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 8501, or the next free]")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs --sharing.")] = LOOPBACK[0],
    sharing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Require sign-in, as this file describes.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the workbench in a browser.")] = True,
    workspace: WorkspaceOption = None,
) -> None:
    """Start the workbench."""
    if host not in LOOPBACK and not sharing:
        raise CrankscopeError(
            f"serving on {host} needs sign-in, or anyone could read this machine's records",
            "Give --sharing a file with the OIDC provider and the allowed users; see docs/tasks/deployment.md",
        )
    import streamlit as st
    from starlette.middleware import Middleware
    from streamlit.runtime.pages_manager import PagesManager

    from diag_core.ui.access import SignInGate, TokenGate, Tokens, new_token
    from diag_core.ui.preloading import preload

    # These outrank the user's own Streamlit settings and environment.
    config: dict[str, Any] = {
        "server.address": host,
        "server.headless": True,
        "browser.gatherUsageStats": False,
        "logger.hideWelcomeMessage": True,
    }
    config |= _share(sharing.resolve()) if sharing else {}
    config |= {"server.port": _free(host, port)} if port else {}
    tokens = Tokens(os.environ.get(TOKEN_VARIABLE) or new_token())

    @asynccontextmanager
    async def announce(app: Any) -> AsyncIterator[None]:
        address = f"http://{f'[{host}]' if ':' in host else host}:{st.get_option('server.port')}/"
        link = address if sharing else f"{address}?token={quote(tokens.lasting)}"
        print(f"Crankscope is running at {link}", flush=True)
        if browser and not sharing:  # a browser in the terminal would hold up the server
            Thread(target=webbrowser.open, args=[f"{address}?token={tokens.single_use}"], daemon=True).start()
        yield

    # Otherwise the first link to a page goes to Streamlit's older routing, which skips app.py.
    PagesManager.uses_pages_directory = False
    preload()
    sys.argv = [str(APP_FOLDER / "app.py")]  # Streamlit looks for its settings beside this
    gate = Middleware(SignInGate) if sharing else Middleware(TokenGate, tokens)
    with suppress(KeyboardInterrupt):
        st.App(sys.argv[0], lifespan=announce, middleware=[gate]).run(config=config)


def _share(path: Path) -> dict[str, Any]:
    """Put the sharing file where the pages and workers look, and return Streamlit's settings for it."""
    from diag_core.sharing import VARIABLE, load_sharing

    if path.suffix != ".toml":  # Streamlit would not read its sign-in settings
        raise CrankscopeError("a sharing file's name must end in .toml", "Rename it", path)
    sharing = load_sharing(path)
    os.environ[VARIABLE] = str(path)
    return {
        "secrets.files": [str(path)],
        "server.allowedHosts": [sharing.hostname],
        "browser.serverAddress": sharing.hostname,  # else Streamlit looks up the public address
        "server.enableXsrfProtection": True,
        "server.enableAgentApi": False,
    }


def _free(host: str, port: int) -> int:
    try:
        socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0]).close()
    except OSError as error:
        raise CrankscopeError(
            f"port {port} on {host} cannot be used ({error.strerror})", "Choose another --port or --host"
        ) from error
    return port
