"""The dashboard's routes. Pages poll, so the server holds nothing for a browser between two requests."""

from collections.abc import Callable

import anyio.to_thread
import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from orchestrator.core.errors import InputError, JournalError
from orchestrator.project.root import Project
from orchestrator.web.auth import TokenAuth
from orchestrator.web.commands import WRITES, Write
from orchestrator.web.frontier import TunedTable
from orchestrator.web.queries import Queries
from orchestrator.web.wire import STATIC, to_json

MAX_BODY_SIZE = 2**20

_STATUSES = {InputError: 400, msgspec.DecodeError: 400, UnicodeError: 400, ClientDisconnect: 400, JournalError: 503}


def dashboard(project: Project, port: int, token: str, table: TunedTable | None = None) -> ASGIApp:
    queries, page = Queries(str(project.root), table), (STATIC / "index.html").read_text("utf-8")
    routes = [
        Route("/", lambda _: HTMLResponse(page)),
        Mount("/static", StaticFiles(directory=STATIC)),
        _get("project", queries.project),
        _get("runs", queries.runs),
        _get("waits", queries.waits),
        _get("runs/{run}", queries.run, "since"),
        _get("runs/{run}/task", queries.task, "name"),
        _get("runs/{run}/decisions", queries.decisions),
        _get("runs/{run}/spend", queries.spend),
        _get("spend", queries.spend),
        _get("frontier", queries.frontier),
        _get("routing", queries.routing, "escalate"),
        _get("auto", queries.auto),
        _get("auto/runs", queries.judged),
        *(_post(path, kind, queries) for path, kind in WRITES.items()),
    ]
    handlers = dict.fromkeys(_STATUSES, _refuse)
    return TokenAuth(
        Starlette(routes=routes, exception_handlers=handlers, max_body_size=MAX_BODY_SIZE), port, token, page
    )


def _get(path: str, read: Callable[..., object], *params: str) -> Route:
    def answer(request: Request) -> Response:
        asked = {name: request.query_params[name] for name in params if name in request.query_params}
        value = read(**request.path_params, **asked)
        return Response(status_code=204) if value is None else _json(value)

    return Route(f"/api/{path}", answer)


def _post(path: str, kind: type[Write], queries: Queries) -> Route:
    async def answer(request: Request) -> Response:
        write = msgspec.json.decode(await request.body(), type=kind)
        return _json(await anyio.to_thread.run_sync(write.perform, queries.current_project(), queries.table))

    return Route(f"/api/{path}", answer, methods=["POST"])


def _refuse(_: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, next(status for kind, status in _STATUSES.items() if isinstance(error, kind)))


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")
