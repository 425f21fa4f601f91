"""Who gets in: a request must carry the token, and name this server as its host and origin.

The token travels in each address and never in a cookie, which browsers would also send to every other port
of this machine.
"""

import secrets

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

ADDRESS = "127.0.0.1"
# A response may bring its own, as the pages do for their Content-Security-Policy.
DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    def __init__(self, port: int) -> None:
        self.token = secrets.token_hex(20)
        self.link = f"http://{ADDRESS}:{port}/?token={self.token}"
        # Other users can read a browser's command line, so it is started with a link that works once.
        self._ticket: str | None = secrets.token_hex(20)
        self.single_use_link = f"http://{ADDRESS}:{port}/?ticket={self._ticket}"
        endings = [f":{port}", ""] if port == 80 else [f":{port}"]
        self._hosts = {name + ending for name in (ADDRESS, "localhost") for ending in endings}

    def _turn_away(self, request: Request) -> Response | None:
        """Return the answer to a request that may not go on."""
        host = request.headers.get("host", "").lower()
        if host not in self._hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Refused: the request comes from another site.", 403)
        if self._ticket and _is_same(request.query_params.get("ticket", ""), self._ticket):
            self._ticket = None
            return RedirectResponse(self.link, 303)
        if not _is_same(request.query_params.get("token", ""), self.token):
            return PlainTextResponse("Refused: open the link that `mitostroma view` printed last.", 403)
        return None

    async def guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        response = self._turn_away(request) or await answer(request)
        for name, value in DEFAULT_HEADERS.items():
            response.headers.setdefault(name, value)
        return response


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
