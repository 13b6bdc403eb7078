"""Access to the public data sets and their reference results."""

import gzip
import json

import pytest

from tests.support.config import REPOSITORY_ROOT, RUN_SLOW_TESTS

DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared/data"
requires_public_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="../shared/data does not exist")


def read_reference_results(section):
    return json.loads((DATA_DIRECTORY / "expected.json").read_text())[section] if DATA_DIRECTORY.is_dir() else []


def parametrize_reference_results(section, single_node_backend):
    """Parametrize a test by database and entry. On Citus, files of 400 kB or more require SQLMINE_TEST_SLOW."""
    cases = [
        pytest.param(backend, entry, id=f"{backend}-{entry['file']}-{entry.get('min_support', entry.get('eps'))}")
        for entry in read_reference_results(section)
        for backend in (single_node_backend, "citus")
        if backend == single_node_backend or RUN_SLOW_TESTS or (DATA_DIRECTORY / entry["file"]).stat().st_size < 400_000
    ]
    return pytest.mark.parametrize(("database", "entry"), cases, indirect=["database"])


def read_dat_file(path):
    with gzip.open(path, "rt") as lines:
        return [line.split() for line in lines]
