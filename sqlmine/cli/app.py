"""The cyclopts application on which the commands are registered."""

from cyclopts import App, Parameter

from sqlmine.errors import redact_passwords
from sqlmine.version import __version__


def _format_usage_error(error: Exception) -> object:
    from rich.text import Text

    return Text(f"error: {redact_passwords(str(error))}", style="bold red")


app = App(
    name="sqlmine",
    help="Pattern mining inside PostgreSQL and Citus.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    error_formatter=_format_usage_error,
    suppress_keyboard_interrupt=False,
)
