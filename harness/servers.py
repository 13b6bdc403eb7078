"""Starts PostgreSQL servers for the tests and the benchmarks: single nodes and Citus clusters."""

import fcntl
import os
import runpy
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import platformdirs
import psycopg
from psycopg.abc import QueryNoTemplate
from psycopg.conninfo import make_conninfo

from sqlmine.embedded import watchdog
from sqlmine.embedded.account import choose_account
from sqlmine.embedded.binaries import find_binaries
from sqlmine.embedded.server import create_cluster, start_server

DOCKER_DIRECTORY = Path(__file__).parent.parent / "docker"
join_nodes: Callable[[str, list[str]], None] = runpy.run_path(str(DOCKER_DIRECTORY / "set_up.py"))["join_nodes"]


def run_sql(dsn: str, *statements: QueryNoTemplate) -> list[tuple[Any, ...]] | None:
    """Execute statements in autocommit mode. Return the rows of the last one, or None if it has no result set."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description is not None else None


def find_embedded_binaries() -> Path:
    home_directory = choose_account().home
    home_directory.mkdir(parents=True, exist_ok=True)
    with (home_directory / "start.lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        return find_binaries(home_directory, print)[0]


def get_extension_directory(binaries: Path) -> Path:
    process = subprocess.run([binaries / "pg_config", "--sharedir"], capture_output=True, text=True, check=True)
    return Path(process.stdout.strip()) / "extension"


@contextmanager
def open_extension_directory(binaries: Path) -> Iterator[Path]:
    """Lock the directory against other test processes, and remove sqlmine's files from it on exit."""
    directory = get_extension_directory(binaries)
    with (directory / "plpgsql.control").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        try:
            yield directory
        finally:
            for path in directory.glob("sqlmine*"):
                path.unlink()


def find_binaries_with_extension(extension: str, *preferred_directories: Path | str | None) -> Path | None:
    directories = [Path(directory) for directory in preferred_directories if directory]
    directories += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    control_file_name = f"{extension}.control"
    for directory in directories:
        if (directory / "pg_config").exists() and (get_extension_directory(directory) / control_file_name).exists():
            return directory.resolve()
    return None


def find_citus_binaries() -> Path | None:
    default_directory = platformdirs.user_data_path("sqlmine") / "citus/bin"
    return find_binaries_with_extension("citus", os.environ.get("SQLMINE_CITUS_BIN"), default_directory)


def has_citus_with_pgvector() -> bool:
    binaries = find_citus_binaries()
    return binaries is not None and (get_extension_directory(binaries) / "vector.control").exists()


def has_docker() -> bool:
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def find_free_port() -> int:
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return int(probe_socket.getsockname()[1])


class Node:
    """A server on the loopback interface that requires password authentication, as the Docker nodes do."""

    def __init__(
        self, binaries: Path, password: str, settings: Mapping[str, object], cpu_affinity: set[int] | None = None
    ) -> None:
        self.binaries, self.password, self.cpu_affinity = binaries, password, cpu_affinity
        self.account = choose_account()
        self.base_directory = Path(tempfile.mkdtemp(prefix="sqlmine-test-"))
        self.account.change_owner(self.base_directory)
        self.data_directory = self.base_directory / "data"
        self.port = find_free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.dsn = make_conninfo(
            host="127.0.0.1", port=self.port, user="postgres", password=password, dbname="postgres"
        )
        self.settings = {"listen_addresses": "127.0.0.1", "port": self.port, "timezone": "UTC", **settings}
        create_cluster(self.account, binaries, self.data_directory)
        hba_file = self.data_directory / "pg_hba.conf"
        hba_file.write_text("local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
        # As in Docker, a node authenticates to the other nodes with PGPASSWORD.
        self.account = replace(self.account, wrapper=(*self.account.wrapper, "env", f"PGPASSWORD={password}"))
        self.start()
        socket_dsn = make_conninfo(host=str(self.postmaster.socket_directory), port=self.port, user="postgres")
        run_sql(socket_dsn, f"ALTER ROLE postgres PASSWORD '{password}'")

    def start(self) -> None:
        self.postmaster = start_server(self.account, self.binaries, self.data_directory, self.settings)
        if self.cpu_affinity:
            os.sched_setaffinity(self.postmaster.pid, self.cpu_affinity)

    def crash(self) -> None:
        os.kill(self.postmaster.pid, signal.SIGQUIT)
        while (self.data_directory / "postmaster.pid").exists():
            time.sleep(0.02)
        shutil.rmtree(self.postmaster.socket_directory, ignore_errors=True)

    def remove(self) -> None:
        watchdog.stop_server(self.data_directory)
        shutil.rmtree(self.base_directory, ignore_errors=True)


class Server:
    """A single node, or a Citus coordinator and its workers."""

    def __init__(
        self,
        dsn: str,
        password: str,
        nodes: Iterable[Node] = (),
        addresses: Iterable[str] = (),
        run_on_all_nodes: Callable[[str, str], None] | None = None,
    ) -> None:
        self.dsn, self.password, self.nodes, self.addresses = dsn, password, list(nodes), list(addresses)
        self.run_on_all_nodes = run_on_all_nodes or self._run_on_local_nodes

    def _run_on_local_nodes(self, database_name: str, statement: str) -> None:
        for node in self.nodes:
            run_sql(make_conninfo(node.dsn, dbname=database_name), statement)

    def create_database(self, pgvector: bool = False, workers: int | None = None) -> tuple[str, str]:
        """Create a database. Return the DSN of its owner, who is not a superuser, and the superuser's DSN."""
        name = f"test_{secrets.token_hex(4)}"
        self.run_on_all_nodes("postgres", f"CREATE DATABASE {name}")
        admin_dsn = make_conninfo(self.dsn, dbname=name)
        if self.addresses:
            self.run_on_all_nodes(name, "CREATE EXTENSION citus")
            join_nodes(admin_dsn, self.addresses[: None if workers is None else 1 + workers])
        run_sql(
            admin_dsn, f"CREATE ROLE {name} LOGIN PASSWORD '{self.password}'", f"ALTER DATABASE {name} OWNER TO {name}"
        )
        if pgvector and run_sql(admin_dsn, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            run_sql(admin_dsn, "CREATE EXTENSION vector")
        return make_conninfo(admin_dsn, user=name), admin_dsn


TEST_SETTINGS = {
    "fsync": "off",
    "shared_buffers": "128MB",
    "max_parallel_workers_per_gather": 1,
    "citus.node_conninfo": "sslmode=disable",
}


@contextmanager
def start_local_server(
    binaries: Path,
    settings: Mapping[str, object] = TEST_SETTINGS,
    citus_workers: int | None = None,
    pin_workers: bool = False,
) -> Iterator[Server]:
    """Start a single node or, if citus_workers is set, a Citus cluster. pin_workers binds each worker to one CPU."""
    password = secrets.token_hex(8)
    nodes = []
    if citus_workers is not None:
        settings = {"shared_preload_libraries": "citus", "max_locks_per_transaction": 256, **settings}
    try:
        for node_index in range(1 + (citus_workers or 0)):
            cpu_affinity = {sorted(os.sched_getaffinity(0))[node_index - 1]} if pin_workers and node_index else None
            nodes.append(Node(binaries, password, settings, cpu_affinity))
        yield Server(nodes[0].dsn, password, nodes, [] if citus_workers is None else [node.address for node in nodes])
    finally:
        for node in nodes:
            node.remove()


@contextmanager
def start_standby(primary: Node) -> Iterator[Node]:
    standby = Node(primary.binaries, primary.password, TEST_SETTINGS)
    try:
        standby.crash()
        shutil.rmtree(standby.data_directory)
        with primary.data_directory.joinpath("pg_hba.conf").open("a") as hba_file:
            hba_file.write("host replication all 127.0.0.1/32 scram-sha-256\n")
        run_sql(primary.dsn, "SELECT pg_reload_conf(), pg_sleep(0.2)")
        backup_options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        command = [primary.binaries / "pg_basebackup", "-d", primary.dsn, "-D", standby.data_directory, *backup_options]
        subprocess.run(list(map(str, command)), check=True)
        for path in (standby.data_directory, *standby.data_directory.rglob("*")):
            standby.account.change_owner(path)
        standby.start()
        yield standby
    finally:
        standby.remove()


@contextmanager
def start_docker_cluster() -> Iterator[Server]:
    from testcontainers.compose import DockerCompose

    password, port, services = secrets.token_hex(8), find_free_port(), ["coordinator", "worker1", "worker2"]
    # Use a unique Compose project name, because stopping a project deletes its volumes.
    environment = {
        "COMPOSE_PROJECT_NAME": f"sqlmine-test-{port}",
        "SQLMINE_PASSWORD": password,
        "SQLMINE_PORT": str(port),
    }
    with (
        mock.patch.dict(os.environ, environment),
        DockerCompose(DOCKER_DIRECTORY, "compose.yaml", services=services) as compose,
    ):

        def run_on_all_nodes(database_name: str, statement: str) -> None:
            for service in services:
                compose.exec_in_container(["psql", "-U", "postgres", "-d", database_name, "-c", statement], service)

        dsn = make_conninfo(host="127.0.0.1", port=port, user="postgres", password=password)
        addresses = [f"{service}:5432" for service in services]
        yield Server(dsn, password, addresses=addresses, run_on_all_nodes=run_on_all_nodes)
        compose.services = None
