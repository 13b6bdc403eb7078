"""Builds the install script from migrations/ and sql/, and runs it."""

import hashlib
from functools import cache
from pathlib import Path

from psycopg import sql

from sqlmine.errors import InstallError
from sqlmine.session import Session
from sqlmine.version import __version__

_PACKAGE_DIRECTORY = Path(__file__).parent
# The SQL is inside the package in a wheel, and next to it in a checkout.
_ROOT_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "sql").is_dir() else _PACKAGE_DIRECTORY.parent
_SQL_DIRECTORY = _ROOT_DIRECTORY / "sql"
_EARLIER_VERSIONS = ("0.1.0",)
_EXTENSION_DESCRIPTION = "pattern mining in plain SQL"


def _read_file(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _quote_literal(text: str) -> str:
    return sql.Literal(text).as_string()


def _list_migrations() -> list[Path]:
    return sorted((_ROOT_DIRECTORY / "migrations").glob("*.sql"))


def _list_routine_files() -> list[Path]:
    """Return the SQL files in the order of layers.txt, with types.sql first in each directory."""
    lines = (_SQL_DIRECTORY / "layers.txt").read_text(encoding="utf-8").splitlines()
    return [
        path
        for directory in " ".join(line for line in lines if not line.startswith("#")).split()
        for path in sorted(
            (_SQL_DIRECTORY / directory).glob("*.sql"), key=lambda path: (path.stem != "types", path.name)
        )
    ]


@cache
def get_build_id() -> str:
    """Return the version and a digest of the SQL. The driver requires a database with the same build id."""
    digest = hashlib.sha256("".join(map(_read_file, _list_migrations() + _list_routine_files())).encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"


def _build_catalog_version_check() -> str:
    return f"""
DO $$ BEGIN
    IF EXISTS (SELECT FROM sqlmine.migrations WHERE name > {_quote_literal(_list_migrations()[-1].stem)}) THEN
        RAISE 'this database has a newer sqlmine than {__version__}'
        USING ERRCODE = 'SM007', HINT = 'Upgrade the sqlmine package.';
    END IF;
END $$;"""


def _build_migration_block(migration: Path) -> str:
    name = _quote_literal(migration.stem)
    return f"""
DO $migration$ BEGIN
    IF NOT EXISTS (SELECT FROM sqlmine.migrations WHERE name = {name}) THEN
        EXECUTE $body${_read_file(migration)}$body$;
        EXECUTE format('CREATE OR REPLACE VIEW sqlmine.migrations AS SELECT unnest(%L::text[]) AS name',
                       ARRAY(SELECT name FROM sqlmine.migrations) || {name}::text);
    END IF;
END $migration$;"""


def build_install_statements() -> str:
    """Return all install statements, to be wrapped in one transaction."""
    return "\n".join(
        [
            _read_file(_SQL_DIRECTORY / "install/begin.sql"),
            _build_catalog_version_check(),
            *map(_build_migration_block, _list_migrations()),
            *map(_read_file, _list_routine_files()),
            "CREATE OR REPLACE FUNCTION sqlmine.version() RETURNS text LANGUAGE sql IMMUTABLE "
            f"RETURN {_quote_literal(get_build_id())};",
            "CALL comment_on_routine('version', 'The installed version, and a digest of its routines.');",
            _read_file(_SQL_DIRECTORY / "install/end.sql"),
        ]
    )


def _build_standalone_install() -> str:
    return _read_file(_SQL_DIRECTORY / "install/preconditions.sql") + build_install_statements()


def build_install_script(is_for_psql: bool = True) -> str:
    """Return the installation as one script. Without ON_ERROR_STOP, psql would report success after an error."""
    psql_setting = "\\set ON_ERROR_STOP on\n" * is_for_psql
    return f"-- sqlmine {get_build_id()}\n{psql_setting}BEGIN;\n{_build_standalone_install()}COMMIT;\n"


def _build_extension_script() -> str:
    prologue, epilogue = (_read_file(_SQL_DIRECTORY / f"install/extension_{part}.sql") for part in ("begin", "end"))
    return prologue + build_install_statements() + epilogue


def build_extension_files() -> dict[str, str]:
    """Return the contents of the files that CREATE EXTENSION and ALTER EXTENSION require, by file name."""
    guard = "\\echo Use CREATE EXTENSION or ALTER EXTENSION to load this file. \\quit\n"
    return {
        "sqlmine.control": (
            f"comment = '{_EXTENSION_DESCRIPTION}'\n"
            f"default_version = '{__version__}'\n"
            "encoding = UTF8\nrelocatable = false\nschema = pg_catalog\nsuperuser = false\n"
        ),
        f"sqlmine--{__version__}.sql": guard + _build_extension_script(),
        **{
            f"sqlmine--{version}--{__version__}.sql": guard + build_install_statements()
            for version in _EARLIER_VERSIONS
        },
    }


def build_tle_script() -> str:
    """Return the statement that registers the extension with pg_tle."""
    return (
        f"SELECT pgtle.install_extension('sqlmine', '{__version__}', '{_EXTENSION_DESCRIPTION}', "
        f"$_pgtle_$\n{_build_extension_script()}$_pgtle_$);\n"
    )


def install(session: Session) -> None:
    with session.open_transaction():
        # SET LOCAL would outlive a savepoint, and change the rest of the caller's transaction.
        settings = session.execute(
            "SELECT name, pg_catalog.current_setting(name) "
            "FROM pg_catalog.unnest('{search_path,client_min_messages,check_function_bodies}'::text[]) name"
        ).fetchall()
        session.execute(_build_standalone_install())
        for setting in settings:
            session.execute("SELECT pg_catalog.set_config(%s, %s, true)", setting)


def uninstall(session: Session) -> None:
    with session.open_transaction():
        session.execute(
            _read_file(_SQL_DIRECTORY / "install/preconditions.sql")
            + _read_file(_SQL_DIRECTORY / "install/uninstall.sql")
        )


def set_up_embedded(session: Session) -> None:
    """Install pgvector and the current build. sqlmine owns the embedded database, so no confirmation is required."""
    if get_installed_build_id(session) == get_build_id():
        return
    with session.open_transaction():
        session.execute("SELECT pg_advisory_xact_lock(hashtextextended('sqlmine install', 0))")
        # Another process may have installed this build before the lock was acquired, and be using it.
        if session.fetch_value("SELECT count(*) FROM pg_namespace WHERE nspname = 'sqlmine'") and (
            get_installed_build_id(session) == get_build_id()
        ):
            return
        if session.fetch_value("SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector')"):
            session.execute("CREATE EXTENSION IF NOT EXISTS vector")
        install(session)


def get_installed_build_id(session: Session) -> str | None:
    with session.open_transaction():
        if session.fetch_value("SELECT pg_catalog.to_regprocedure('sqlmine.version()') IS NULL"):
            return None
        return str(session.fetch_value("SELECT sqlmine.version()"))


def require_same_build(session: Session) -> None:
    installed_build_id = get_installed_build_id(session)
    hint = "Run `sqlmine install --dsn DSN`, or db.install() in Python"
    if installed_build_id is None:
        raise InstallError("sqlmine is not installed in this database", f"{hint}.")
    if installed_build_id != get_build_id():
        raise InstallError(
            f"this database has sqlmine {installed_build_id}, but the driver is {get_build_id()}",
            f"{hint}. If the database's version is the newer one, upgrade the sqlmine package instead.",
        )
