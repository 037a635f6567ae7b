"""A disk of a test's own, which it can fill."""

import os
import subprocess
from contextlib import contextmanager, suppress

from tests.support.programs import lacking


class SmallDisk:
    def __init__(self, path):
        self.path = path

    def fill(self):
        with suppress(OSError), (self.path / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))

    def free(self):
        (self.path / "filler").unlink()


@contextmanager
def small_disk(path, megabytes=16):
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path]
    if os.getuid() or subprocess.run(mount, capture_output=True).returncode:
        lacking("the right to mount a tmpfs: run as root on Linux")
    try:
        yield SmallDisk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
