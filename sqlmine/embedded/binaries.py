"""Locates the PostgreSQL binaries: in SQLMINE_PG_BIN, downloaded from conda-forge, or installed on the system."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlmine.errors import ServerError

PINNED_MAJOR_VERSION = 17
MIN_MAJOR_VERSION = 15
_SYSTEM_DIRECTORY_PATTERNS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")


def get_major_version(binaries: Path) -> int:
    """Return 0 unless the directory contains initdb and a runnable postgres."""
    try:
        process = subprocess.run([binaries / "postgres", "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return 0
    version_match = re.search(r"\) (\d+)", process.stdout)
    return int(version_match[1]) if version_match and (binaries / "initdb").exists() else 0


def download_binaries(prefix: Path, version: int = PINNED_MAJOR_VERSION) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {version}.*", "pgvector"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(solve_and_install())


def _find_system_binaries() -> dict[int, Path]:
    directories = [directory for pattern in _SYSTEM_DIRECTORY_PATTERNS for directory in Path("/").glob(pattern)]
    if postgres_path := shutil.which("postgres"):
        directories.append(Path(postgres_path).resolve().parent)
    return {
        version: directory
        for directory in directories
        if (version := get_major_version(directory)) >= MIN_MAJOR_VERSION
    }


def find_binaries(home_directory: Path, log_message: Callable[[str], None]) -> tuple[Path, int]:
    """Return the directory of the binaries and their major version."""
    if configured_directory := os.environ.get("SQLMINE_PG_BIN"):
        if (version := get_major_version(Path(configured_directory))) < MIN_MAJOR_VERSION:
            raise ServerError(
                f"SQLMINE_PG_BIN is {configured_directory}, "
                f"which does not contain PostgreSQL {MIN_MAJOR_VERSION} or later",
                "Set it to the directory that contains postgres and initdb, or unset it.",
            )
        return Path(configured_directory).absolute(), version

    prefix = home_directory / f"postgresql-{PINNED_MAJOR_VERSION}"
    completion_marker = prefix / "download-finished"
    if completion_marker.exists():
        return prefix / "bin", PINNED_MAJOR_VERSION

    # A data directory created by a system installation requires the same major version.
    system_binaries = _find_system_binaries()
    for version, directory in system_binaries.items():
        if (home_directory / f"data-{version}").exists():
            return directory, version

    log_message(
        f"installing PostgreSQL {PINNED_MAJOR_VERSION} and pgvector from conda-forge into {prefix} (first use only)"
    )

    try:
        # Use a separate thread, because asyncio.run fails if an event loop is running, as in a notebook.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(download_binaries, prefix).result()
    except Exception as error:
        shutil.rmtree(prefix, ignore_errors=True)
        if not system_binaries:
            raise ServerError(
                f"PostgreSQL could not be downloaded ({error}), and no system installation was found",
                f"Install PostgreSQL {MIN_MAJOR_VERSION} or later "
                "(apt install postgresql, brew install postgresql@17), "
                "set SQLMINE_PG_BIN to its bin directory, or pass --dsn.",
            ) from error
        log_message(f"the download failed, so the system installation of PostgreSQL {max(system_binaries)} is used")
        return system_binaries[max(system_binaries)], max(system_binaries)
    completion_marker.touch()
    return prefix / "bin", PINNED_MAJOR_VERSION
