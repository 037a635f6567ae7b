"""Serving the dashboard on loopback until Ctrl-C."""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import Callable
from secrets import token_urlsafe

import uvicorn

from orchestrator.core.errors import InputError
from orchestrator.project.root import Project
from orchestrator.web.app import dashboard
from orchestrator.web.auth import HOST
from orchestrator.web.frontier import TunedTable

USUAL_PORT = 7345


def serve(project: Project, port: int | None, table: TunedTable | None, announce: Callable[[str], None]) -> None:
    """`announce` is given the address, token included, once it can be opened."""
    with _listen(port) as listener:
        port, token = listener.getsockname()[1], token_urlsafe(24)
        config = uvicorn.Config(
            dashboard(project, port, token, table),
            # An access log would hold the token.
            access_log=False,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        logging.getLogger("uvicorn.error").addFilter(_is_real_error)
        # While one thread adds up a big run, a poll on another waits this long each time that it needs the GIL.
        sys.setswitchinterval(0.0005)
        # Reading a run sets off garbage collections, which need not walk the imported modules again.
        gc.freeze()
        # Nor need they walk a big run again and again as it is read, which took a quarter of the time.
        gc.set_threshold(200_000)
        announce(f"http://{HOST}:{port}/?token={token}")
        uvicorn.Server(config).run([listener])


def _is_real_error(record: logging.LogRecord) -> bool:
    """False for a request that Ctrl-C cut short."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on port {port}: {cause}. Give another --port, or leave it out.") from None
    # asyncio sets this only on sockets that it made, and without it each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
