"""The least OpenID provider, on loopback. Whoever ``provider.claims`` describes is signed in at once."""

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        if url.path == "/authorize":
            server.asked = asked = dict(parse_qsl(url.query))
            self.send_response(302)
            self.send_header(
                "Location", f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}"
            )
            self.end_headers()
        elif url.path == "/keys":
            self._answer(server.keys.as_dict(private=False))
        else:
            self._answer(
                {
                    "issuer": server.address,
                    "authorization_endpoint": f"{server.address}/authorize",
                    "token_endpoint": f"{server.address}/token",
                    "jwks_uri": f"{server.address}/keys",
                }
            )

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        server, now = self.server, int(time.time())
        about = {"iss": server.address, "aud": server.asked["client_id"], "nonce": server.asked["nonce"]}
        claims = about | {"sub": "1", "iat": now, "exp": now + 600} | server.claims
        token = jwt.encode({"alg": "RS256"}, claims, server.keys)
        self._answer({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def _answer(self, values):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(values).encode())


@contextmanager
def providing():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as provider:
        provider.address = f"http://127.0.0.1:{provider.server_port}"
        provider.keys = KeySet([RSAKey.generate_key(2048, auto_kid=True)])
        Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
