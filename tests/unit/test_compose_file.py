import re

from harness.servers import DOCKER_DIRECTORY


def test_the_superuser_password_is_required_and_has_no_default():
    text = (DOCKER_DIRECTORY / "compose.yaml").read_text()
    values = re.findall(r"PASSWORD: (.*)", text)
    assert values[0].startswith("&password ${SQLMINE_PASSWORD:?")
    assert set(values[1:]) == {"*password"}
