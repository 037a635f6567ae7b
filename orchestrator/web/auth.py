"""Who may talk to the dashboard, and what a browser may do with its answers.

The page sends the token as a bearer header. A cookie would also go to every other port of this machine.
"""

from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
# With no trusted types, the browser itself refuses to make markup out of a string.
LOCKDOWN = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

_HEADERS = {
    "Content-Security-Policy": (
        f"{LOCKDOWN}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class TokenAuth:
    """Only the package's own files, which hold nothing of a project, go out without the token."""

    def __init__(self, app: ASGIApp, port: int, token: str, page: str) -> None:
        self._app = app
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        self._token = token.encode()
        self._page = page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if host not in self._hosts:
            return JSONResponse({"error": "this Host is not the dashboard's. Use the address that it printed."}, 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"error": "requests from another Origin are refused."}, 403)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token", bearer) if path == "/" else bearer
        if path.startswith("/static/") or compare_digest(given.encode(), self._token):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if path == "/":
            # A reload cannot carry a header. The empty page finds the token that it kept, or says where to get one.
            return HTMLResponse(self._page, 401, challenge)
        return JSONResponse({"error": "this needs the token that `orchestrate ui` printed."}, 401, challenge)
