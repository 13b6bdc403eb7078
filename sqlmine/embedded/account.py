"""Selects the embedded server's home directory and operating system user. PostgreSQL cannot run as root."""

import hashlib
import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

_UNPRIVILEGED_USER = "nobody"


@dataclass(frozen=True)
class Account:
    home: Path
    wrapper: tuple[str, ...] = ()
    user: pwd.struct_passwd | None = None

    def start_process(self, command: list[Any], **stream_options: Any) -> "subprocess.Popen[bytes]":
        """Start command in a new session, so that it does not receive the terminal's SIGINT."""
        user_options: dict[str, Any] = (
            {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []} if self.user else {}
        )
        # Inherited PG* environment variables refer to a different server.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return subprocess.Popen(
            [*self.wrapper, *map(str, command)],
            stdin=subprocess.DEVNULL,
            cwd="/",
            env=environment | {"LC_ALL": "C"},
            start_new_session=True,
            **user_options,
            **stream_options,
        )

    def change_owner(self, directory: Path) -> None:
        if self.user:
            os.chown(directory, self.user.pw_uid, self.user.pw_gid)


def _is_wrapper_usable(wrapper: tuple[str, ...]) -> bool:
    try:
        return subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def choose_account() -> Account:
    home = Path(os.environ.get("SQLMINE_HOME") or platformdirs.user_data_path("sqlmine")).absolute()
    if os.geteuid() != 0:
        return Account(home)

    # In a user namespace the server has a non-root UID, but can still access root's private directories.
    user = pwd.getpwnam(_UNPRIVILEGED_USER)
    wrapper = ("unshare", "--user", f"--map-user={user.pw_uid}", f"--map-group={user.pw_gid}")
    system_home = Path("/var/lib") / f"sqlmine-{hashlib.sha256(bytes(home)).hexdigest()[:12]}"
    if not system_home.exists() and _is_wrapper_usable(wrapper):
        return Account(home, wrapper=wrapper)
    # Containers often disable user namespaces, and other users cannot access root's home directory.
    return Account(system_home, user=user)
