"""Checks the structure of sql/, by reading its text. Exits with status 1, and lists the violations, if

- a routine calls a higher layer of sql/layers.txt, or another directory of its own layer;
- more than one directory creates or writes a work table;
- a file other than the executor mentions Citus's catalog, functions or settings.

Usage: python tools/check_sql_layers.py [SQL_DIRECTORY]
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

DEFINITION = re.compile(r"CREATE (?:FUNCTION|PROCEDURE) (\w+)\(")
# String literals are searched too, because dynamic SQL calls routines.
CALL = re.compile(r"(?<![\w.])(?:sqlmine_internal\.)?(\w+)\(")
COMMENT = re.compile(r"^((?:[^'\n-]|-(?!-)|'[^'\n]*')*)--.*$", re.MULTILINE)
WORK_TABLE_WRITE = re.compile(
    r"(?:INSERT INTO|UPDATE|DELETE FROM|TRUNCATE)\s+pg_temp\.sqlmine_(\w+)"
    r"|(?:create_\w+_table|fill_task_table|copy_as_caller|insert_as_caller)\(\s*(?:(?:run\.)?plan,\s*)?'(\w+)'"
)
CITUS_REFERENCE = re.compile(r"on_citus|citus_workers\(|citus\.\w|pg_dist_|create_distributed_table")
EXECUTOR_PREFIXES = ("runtime/executor", "runtime/citus", "runtime/types")


def read_layers(sql_directory: Path) -> dict[str, int]:
    lines = [line for line in (sql_directory / "layers.txt").read_text().splitlines() if not line.startswith("#")]
    return {directory: index for index, line in enumerate(lines) for directory in line.split()}


def find_violations(sql_directory: Path) -> Iterator[str]:
    layers = read_layers(sql_directory)
    sources = {
        path.relative_to(sql_directory): COMMENT.sub(r"\1", path.read_text(encoding="utf-8"))
        for path in sorted(sql_directory.glob("*/*.sql"))
        if path.parent.name != "install"
    }
    if unlisted := {path.parent.name for path in sources} - layers.keys():
        yield f"layers.txt does not list {', '.join(sorted(unlisted))}"
        return
    directories = {name: path.parent.name for path, source in sources.items() for name in DEFINITION.findall(source)}
    writers = defaultdict(set)
    for path, source in sources.items():
        directory = path.parent.name
        for name in sorted(set(CALL.findall(source)) & directories.keys()):
            if directories[name] != directory and layers[directories[name]] >= layers[directory]:
                yield f"{path} calls {name} in {directories[name]}/, which is not a lower layer"
        for names in WORK_TABLE_WRITE.findall(source):
            writers["".join(names)].add(directory)
        if CITUS_REFERENCE.search(source) and not path.as_posix().startswith(EXECUTOR_PREFIXES):
            yield f"{path} distinguishes Citus from one node, which only the executor may do"
    for table, table_writers in sorted(writers.items()):
        if len(table_writers) > 1:
            yield f"the work table {table} is written by {' and '.join(sorted(table_writers))}"


if __name__ == "__main__":
    default_directory = Path(__file__).parent.parent / "sql"
    violations = list(find_violations(Path(sys.argv[1]) if len(sys.argv) > 1 else default_directory))
    sys.exit("\n".join(violations) or None)
