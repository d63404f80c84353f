"""Run these tests with `make test`, which installs the host and the models and makes a device visible."""

import pytest

from tools import kiln


@pytest.fixture(scope="session")
def devices():
    found = kiln.devices()
    assert found, "Kiln has no device; run the tests with `make test`"
    return found


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.csv"
