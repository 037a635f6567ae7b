"""A process that is hard to end: it ignores SIGTERM, and has one child in its group and one in a session of its own."""

import shutil
from pathlib import Path

import psutil

from tests.support.programs import lacking, until

FAMILY = (
    "trap '' TERM; echo $$ >> pids; sleep 600 & echo $! >> pids; setsid sh -c 'echo $$ >> pids; exec sleep 600' & wait"
)


def started(count=3):
    if not shutil.which("setsid"):
        lacking("setsid, from util-linux")

    def pids():
        found = Path("pids").read_text().split() if Path("pids").exists() else []
        return len(found) >= count and [int(pid) for pid in found]

    return until(pids)


def gone(pids):
    def dead(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(dead, pids))
