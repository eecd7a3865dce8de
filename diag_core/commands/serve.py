"""``crankscope serve``"""

import sys
from typing import Annotated

import typer

from diag_core.commands.shared import WorkspaceOption
from diag_core.errors import CrankscopeError
from diag_core.resources import APP_FOLDER

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: 8501, or the next free]")
    ] = None,
    host: Annotated[str, typer.Option(help="The loopback address to listen on.")] = LOOPBACK[0],
    browser: Annotated[bool, typer.Option(help="Open the workbench in a browser.")] = True,
    workspace: WorkspaceOption = None,
) -> None:
    """Start the workbench."""
    if host not in LOOPBACK:
        raise CrankscopeError(
            f"the workbench has no sign-in, so on {host} anyone could read this machine's records",
            f"Use one of {', '.join(LOOPBACK)}, and reach it from elsewhere through an SSH tunnel",
        )
    from streamlit.runtime.pages_manager import PagesManager
    from streamlit.web import cli

    # Otherwise the first link to a page goes to Streamlit's older routing, which skips app.py.
    PagesManager.uses_pages_directory = False
    # As flags, these outrank the user's own Streamlit settings and environment.
    flags = [f"--server.address={host}", "--browser.gatherUsageStats=false"]
    flags += [f"--server.port={port}"] if port else []
    flags += [] if browser else ["--server.headless=true"]
    sys.exit(cli.main(["run", str(APP_FOLDER / "app.py"), *flags], prog_name="crankscope"))
