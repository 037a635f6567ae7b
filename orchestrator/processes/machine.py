"""Telling this machine's trouble, such as a full disk, from a fault of the work or the model."""

import errno
import os
import re
import resource
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio

from orchestrator.core.errors import MachineError

_Result = TypeVar("_Result")
_Path = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM)
_SAYS_NO_ROOM = re.compile(
    r"no space left on device|dis[ck] quota exceeded|\bENOSPC\b|disk is full|out of diskspace|no usable temporary dir",
    re.IGNORECASE,
)
_SAYS_SHORTAGE = re.compile(
    r"too many open files|\bE[MN]FILE\b|cannot allocate memory|can(?:no|')t (?:fork|start new thread)|spawn \S* ?EAGAIN"
    r"|(?:fork|thread|Errno 11|Errno 35)[^\n]{0,40}resource temporarily unavailable|shared object file: Error 24",
    re.IGNORECASE,
)
# With less than the first, a disk is full. With less than the second, a program that says so is believed.
_LEAST_FREE, _LITTLE_FREE = 2**20, 2**30
_REPEAT_AFTER = 1.0
_FILES_PER_TASK, _FILES_BESIDES = 10, 128


def temp_folder() -> str:
    """Unlike `tempfile`, this writes nothing, and does not pass over a folder that is full."""
    return os.environ.get("TMPDIR") or "/tmp"


def full_disk(*folders: _Path | None, least: int = 0) -> MachineError | None:
    """The trouble, if one of these folders has no room."""
    for folder in filter(None, folders):
        with suppress(OSError):
            disk = os.statvfs(folder)
            blocks, files = (disk.f_bavail, disk.f_favail) if os.getuid() else (disk.f_bfree, disk.f_ffree)
            needed = least or min(_LEAST_FREE, disk.f_blocks * disk.f_frsize // 16)
            # Some file systems report no sizes, or no limit on files.
            if (disk.f_blocks and blocks * disk.f_frsize < needed) or (disk.f_files and files < 8):
                return _no_room(folder)
    return None


def moved(folder: _Path | None) -> MachineError | None:
    """The trouble, if a folder that the run works in is no longer there."""
    if folder is None or os.path.lexists(folder):
        return None
    return MachineError(f"{folder} is gone. If it was moved, resume in its new place.", "moved")


def trouble_in(text: str) -> MachineError | None:
    """The trouble that an error message names."""
    if said := _SAYS_NO_ROOM.search(text):
        return MachineError(f"a disk is full ({said[0]}). Free some space.", "disk")
    if said := _SAYS_SHORTAGE.search(text):
        return MachineError(
            f"this machine is short of open files, processes or memory ({said[0]}). "
            "Lower --concurrency, or raise the limit with `ulimit`."
        )
    return None


def trouble_behind(error: BaseException | None) -> MachineError | None:
    """The trouble that an exception stands for, or was caused by."""
    for _ in range(10):
        if error is None or isinstance(error, MachineError):
            return error
        if isinstance(error, BaseExceptionGroup):
            return next(filter(None, map(trouble_behind, error.exceptions)), None)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return _no_room(Path(os.fsdecode(error.filename)).parent) if error.filename else trouble_in("ENOSPC")
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return trouble_in(f"fork: {os.strerror(error.errno)}")
        if type(error) in (FileNotFoundError, RuntimeError) and re.search("No usable temp|start new thr", str(error)):
            return trouble_in(str(error))
        error = error.__cause__
    return None


def raise_trouble_behind(error: BaseException) -> None:
    if trouble := trouble_behind(error):
        raise trouble


def trouble_with(said: str, *folders: _Path | None) -> MachineError | None:
    """The trouble behind the failure of a program that used these folders, where the machine bears it out.

    Its words alone prove nothing, since it may be testing what happens on a full disk.
    """
    folders = (*folders, temp_folder())
    return full_disk(*folders, least=_LITTLE_FREE if _SAYS_NO_ROOM.search(said) else 0)


async def unhindered(
    run: Callable[[], Awaitable[_Result]], complaint: Callable[[_Result], str | None], cwd: _Path, checkout: str | None
) -> _Result:
    """Run a command that costs nothing to repeat. `complaint` gives its output if it has failed.

    Raises `MachineError` if the failure is this machine's. One that names trouble which has passed is repeated once.
    """
    for is_repeat in (False, True):
        result = await run()
        if (said := complaint(result)) is None:
            break
        named = trouble_in(said)
        if trouble := moved(checkout) or trouble_with(said if is_repeat else "", cwd):
            raise trouble
        if is_repeat or not named:
            break
        await anyio.sleep(_REPEAT_AFTER)
    return result


def allow_open_files(concurrency: int) -> None:
    """Raise the soft limit as far as the run needs. Children inherit it, and some are slow under a huge one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _FILES_BESIDES + _FILES_PER_TASK * concurrency
    if soft != resource.RLIM_INFINITY and soft < needed:
        # macOS refuses more than 10240, whatever it gives as the hard limit.
        most = 10240 if hard == resource.RLIM_INFINITY else hard
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(needed, most)), hard))


def _no_room(folder: _Path) -> MachineError:
    return MachineError(f"the disk that holds {folder} is full. Free some space.", "disk")
