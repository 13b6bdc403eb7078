"""Stops the embedded server after its last client exits, normally or not.

Each client holds a shared lock on data-NN.users.lock, which the kernel releases even after SIGKILL. This module also
runs as a script, so it imports only the standard library.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Postmaster(NamedTuple):
    pid: int
    socket_directory: Path
    status: str


def find_postmaster(data_directory: Path) -> Postmaster | None:
    """Return the postmaster of data_directory if its socket accepts connections. The PID file may be stale."""
    try:
        lines = (data_directory / "postmaster.pid").read_text().split("\n")
        with socket.socket(socket.AF_UNIX) as probe_socket:
            probe_socket.connect(f"{lines[4]}/.s.PGSQL.{lines[3]}")
        return Postmaster(int(lines[0]), Path(lines[4]), lines[7].strip())
    except (OSError, IndexError, ValueError):
        return None


def stop_server(data_directory: Path) -> None:
    if postmaster := find_postmaster(data_directory):
        with contextlib.suppress(ProcessLookupError):
            os.kill(postmaster.pid, signal.SIGINT)
            deadline = time.monotonic() + 120
            while (data_directory / "postmaster.pid").exists() and time.monotonic() < deadline:
                time.sleep(0.005)
                # A killed server never removes its PID file, so check that the process exists.
                os.kill(postmaster.pid, 0)
        shutil.rmtree(postmaster.socket_directory, ignore_errors=True)


def stop_server_when_unused(data_directory: Path, clients_lock_path: Path, watchdog_lock_fd: int) -> None:
    with clients_lock_path.open("a") as clients_lock:
        fcntl.flock(clients_lock, fcntl.LOCK_EX)
        stop_server(data_directory)
        # Release this lock before clients_lock, so that the next client starts a new watchdog.
        os.close(watchdog_lock_fd)


if __name__ == "__main__" and os.fork() == 0:
    stop_server_when_unused(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
