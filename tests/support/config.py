"""Paths and settings of the test suite."""

import os
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
RUN_SLOW_TESTS = bool(os.environ.get("SQLMINE_TEST_SLOW"))

ALGORITHMS = ["apriori", "partition", "data_distribution"]
parametrize_algorithms = pytest.mark.parametrize("algorithm", ALGORITHMS)


def require_tool(is_available, name):
    """Skip the test without the tool, except in CI, which must install it."""
    if not is_available:
        assert not os.environ.get("CI"), f"CI must install {name}"
        pytest.skip(f"{name} is not installed")
