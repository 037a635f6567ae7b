"""Running a CLI with its events going to a file, which we follow as it grows.

A pipe would lose some: Gemini CLI and OpenCode exit without waiting for a full pipe to drain.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio

from orchestrator.core.errors import CallError
from orchestrator.processes.children import MAX_OUTPUT, Finished, run_process

_MOST_BYTES = 2**30
_POLL_SECONDS = 0.05


async def run_followed(
    argv: Sequence[str], stdin: str, cwd: Path, env: Mapping[str, str], file: Path, go_on: Callable[[bytes], bool]
) -> Finished:
    """Give each line to `go_on`, and end the CLI early if that says no. A line over `MAX_OUTPUT` arrives cut."""
    finished = Finished(0, "", "")
    exited = anyio.Event()
    file.touch()

    async def follow() -> None:
        line = bytearray()
        with file.open("rb") as stream:
            while file.stat().st_size < _MOST_BYTES:
                last = exited.is_set()
                piece = stream.readline(MAX_OUTPUT)
                line += piece[: MAX_OUTPUT - len(line)]
                if piece.endswith(b"\n") or (last and not piece):
                    if not go_on(bytes(line)) or not piece:
                        break
                    line.clear()
                with anyio.move_on_after(0 if piece else _POLL_SECONDS):
                    await exited.wait()
            else:
                raise CallError(f"{argv[0]} printed over {_MOST_BYTES >> 30} GiB, and was ended")
        group.cancel_scope.cancel()

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(follow)
            finished = await run_process(
                ["sh", "-c", 'exec "$@" >>"$0"', str(file), *argv], stdin=stdin, cwd=cwd, env=env
            )
            exited.set()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return finished
