"""Who may reach the server at all: ASGI middleware in front of Streamlit.

A server for one user is guarded as Jupyter is, by a secret in its link, since every account on a machine can reach
loopback. On a shared server the pages ask for sign-in, and this asks the same of uploads and downloads.
"""

import hmac
import json
import secrets
from dataclasses import dataclass, field

import streamlit as st
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from diag_core.errors import CrankscopeError
from diag_core.sharing import current_sharing

_ASK_FOR_TOKEN = """<!doctype html><title>Crankscope</title><meta name="color-scheme" content="light dark">
<body style="font-family: sans-serif; max-width: 36em; margin: 4em auto">
<h2>This workbench needs its link</h2>
<p>Open the link that <code>crankscope</code> printed when it started, or paste that link's token here.
The token changes at each start, and keeps this machine's other users out of your records.</p>
<form><input name="token" type="password" aria-label="Token" size="40"> <button>Open</button></form>"""


def new_token() -> str:
    return secrets.token_urlsafe(24)


@dataclass
class Tokens:
    lasting: str = field(default_factory=new_token)
    """In the printed link, and then in the browser's cookie."""
    single_use: str | None = field(default_factory=new_token)
    """In the link that opens the browser, which other users can read in the list of processes."""

    def redeem(self, token: str) -> bool:
        if self.single_use and _equal(token, self.single_use):
            self.single_use = None
            return True
        return _equal(token, self.lasting)


@dataclass
class TokenGate:
    """Lets in a browser that has shown the token."""

    app: ASGIApp
    tokens: Tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler(scope)(scope, receive, send)

    def _handler(self, scope: Scope) -> ASGIApp:
        if scope["type"] == "lifespan" or _route(scope) == "_stcore/health":
            return self.app
        request = HTTPConnection(scope)
        cookie = f"crankscope-{scope['server'][1]}"  # a host's cookies go to all of its ports
        if scope["type"] == "http" and self.tokens.redeem(request.query_params.get("token", "")):
            entered = RedirectResponse(request.url.remove_query_params("token"))
            entered.set_cookie(cookie, self.tokens.lasting, httponly=True, samesite="lax")
            return entered
        if _equal(request.cookies.get(cookie, ""), self.tokens.lasting):
            return self.app
        return _refusal(scope, HTMLResponse(_ASK_FOR_TOKEN, 403))


@dataclass
class SignInGate:
    """Lets only the sharing file's users upload and download."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] != "lifespan" and _route(scope).startswith(("media/", "_stcore/upload_file"))
        if guarded and not _signed_in(HTTPConnection(scope)):
            await _refusal(scope, PlainTextResponse("Sign in to use this workbench.", 403))(
                scope, receive, send
            )
        else:
            await self.app(scope, receive, send)


def _signed_in(request: HTTPConnection) -> bool:
    # Streamlit offers no public way to read its sign-in cookie, so pyproject.toml bounds its version.
    from streamlit.web.server.starlette.starlette_websocket import (
        USER_COOKIE_NAME,
        _get_signed_cookie_with_chunks,
    )

    claims = json.loads(_get_signed_cookie_with_chunks(request.cookies, USER_COOKIE_NAME) or "{}")
    try:
        sharing = current_sharing()
    except CrankscopeError:
        return False
    return bool(sharing and claims.get("is_logged_in") and sharing.admits(claims))


def _route(scope: Scope) -> str:
    base = st.get_option("server.baseUrlPath").strip("/")
    return scope["path"].lstrip("/").removeprefix(base).lstrip("/")


def _refusal(scope: Scope, response: Response) -> ASGIApp:
    return response if scope["type"] == "http" else WebSocketClose(1008)


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
