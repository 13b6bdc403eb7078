"""The sqlmine command. Commands import their dependencies lazily, so that --help is fast."""

import io
import os
import sys
from collections.abc import Sequence

from sqlmine.cli import admin, clustering, mining, preprocessing, recommendations, segments, sequences  # noqa: F401  (they register the commands)
from sqlmine.cli.app import app
from sqlmine.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments)
        sys.stdout.flush()
    except Error as error:
        from sqlmine.cli.terminal import print_error

        print_error(error)
        return 1
    except KeyboardInterrupt:
        print("cancelled", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as head, closed the pipe. The flush at interpreter exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
