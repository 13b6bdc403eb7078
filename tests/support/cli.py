import subprocess
import sys


def run_cli(*arguments, check=True, **options):
    """Run the sqlmine command and return its CompletedProcess. If check is true, assert exit status 0."""
    process = subprocess.run(
        [sys.executable, "-m", "sqlmine", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == 0 or not check, process.stderr
    return process
