"""The sharing file: who may use a server that others can reach, and what it may touch for them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, model_validator

from diag_core.engine.schema import Table, parse_toml
from diag_core.errors import CrankscopeError, about
from diag_core.resources import LOOPBACK

FORMAT_VERSION = 1
VARIABLE = "CRANKSCOPE_SHARING"
"""Holds the file's path in a shared server and its workers."""
MIN_SECRET = 32
_AUTH_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")


class Sharing(Table):
    model_config = ConfigDict(title="in a sharing file")

    allowed_users: tuple[str, ...] = Field(min_length=1)
    import_folders: tuple[Path, ...] = ()
    schedulers: tuple[str, ...] = ()
    """A Dask scheduler can run code in its client, so users choose among these."""
    auth: dict[str, Any] = Field(repr=False)
    """Streamlit's own table, which it reads from the same file."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in _AUTH_KEYS:
            if not (self.auth.get(key) and isinstance(self.auth[key], str)):
                raise CrankscopeError(
                    f"[auth] has no '{key}'", "Add it, in quotes; see docs/tasks/deployment.md"
                )
        if len(self.auth["cookie_secret"]) < MIN_SECRET:
            raise CrankscopeError(
                "cookie_secret is short enough to be guessed", f"Use {MIN_SECRET} or more random characters"
            )
        address = urlsplit(self.auth["redirect_uri"])
        if not (address.hostname and address.path.endswith("/oauth2callback")):
            raise CrankscopeError(
                "redirect_uri is not this server's sign-in address", "Use https://YOUR-SERVER/oauth2callback"
            )
        if address.scheme != "https" and address.hostname not in LOOPBACK:
            raise CrankscopeError(
                "redirect_uri is not https, so records and sign-ins would cross the network in the clear",
                "Put a proxy with TLS in front; see docs/tasks/deployment.md",
            )
        for folder in self.import_folders:
            if not folder.is_absolute():
                raise CrankscopeError(f"the import folder {folder} is not a full path", "Give it in full")
        return self

    @property
    def hostname(self) -> str:
        """The name by which users reach the server."""
        return str(urlsplit(self.auth["redirect_uri"]).hostname)

    def admits(self, claims: Mapping[str, Any]) -> bool:
        """Whether the provider's ``claims`` give a listed address, and do not call it unverified."""
        verified = str(claims.get("email_verified", True)).lower() == "true"
        email = claims.get("email")
        return verified and bool(email) and str(email).lower() in map(str.lower, self.allowed_users)


def load_sharing(path: Path) -> Sharing:
    with about(path):
        return Sharing.parse(parse_toml(path.read_text("utf-8", "replace"), FORMAT_VERSION))


def current_sharing() -> Sharing | None:
    """This server's sharing file as it stands now, or None on a server for one user."""
    return load_sharing(Path(os.environ[VARIABLE])) if VARIABLE in os.environ else None
