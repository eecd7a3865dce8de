"""``crankscope serve``"""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.common import WorkspaceOption
from diag_core.errors import CrankscopeError
from diag_core.resources import APP_FOLDER, LOOPBACK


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
    # As flags, these outrank the user's own Streamlit settings and environment.
    flags = [f"--server.address={host}", "--browser.gatherUsageStats=false"]
    flags += _share(sharing.resolve()) if sharing else []
    flags += [f"--server.port={_free(host, port)}"] if port else []
    flags += [] if browser and not sharing else ["--server.headless=true"]
    from streamlit.runtime.pages_manager import PagesManager
    from streamlit.web import cli

    from diag_core.ui.preloading import preload

    # Otherwise the first link to a page goes to Streamlit's older routing, which skips app.py.
    PagesManager.uses_pages_directory = False
    preload()
    sys.exit(cli.main(["run", str(APP_FOLDER / "app.py"), *flags], prog_name="crankscope"))


def _share(path: Path) -> list[str]:
    """Put the sharing file where the pages and workers look, and return Streamlit's flags for it."""
    from diag_core.sharing import VARIABLE, load_sharing

    sharing = load_sharing(path)
    os.environ[VARIABLE] = str(path)
    return [
        f"--secrets.files={path}",
        f"--server.allowedHosts={sharing.hostname}",
        f"--browser.serverAddress={sharing.hostname}",  # else Streamlit looks up the public address
        "--server.enableXsrfProtection=true",
        "--server.enableAgentApi=false",
    ]


def _free(host: str, port: int) -> int:
    try:
        socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0]).close()
    except OSError as error:
        raise CrankscopeError(
            f"port {port} on {host} cannot be used ({error.strerror})", "Choose another --port or --host"
        ) from error
    return port
