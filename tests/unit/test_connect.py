import pytest

import sqlmine


def test_invalid_dsn_error_omits_password():
    with pytest.raises(sqlmine.InvalidOptionError) as exc_info:
        sqlmine.connect("postgres:/user:hunter2@host")
    assert "hunter2" not in str(exc_info.value)
