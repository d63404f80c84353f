"""Run these tests with `make test`, which installs the host and the models and makes a device visible."""

import pytest

from tools import kiln
from tools.paths import ROOT


@pytest.fixture(scope="session", autouse=True)
def _kernels_of_the_c_suite():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GGML_KILN_CACHE", str(ROOT / "build" / "kernel-cache"))
        patch.setenv("GGML_KILN_TEST", "width-8")
        yield


@pytest.fixture(scope="session")
def devices():
    found = kiln.devices()
    assert found, "Kiln has no device; run the tests with `make test`"
    return found


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.csv"
