"""Bad input gives one message, with the cause and the cure, and the host carries on."""

import re

import pytest

from stock import ANSWER, ask, assert_computed, run
from tools.kiln import on_kiln
from tools.paths import KILN


@pytest.fixture
def no_drivers(tmp_path):
    """Settings under which neither driver finds a device, whatever the machine has."""
    return {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": "", "CUDA_VISIBLE_DEVICES": ""}


def only_message(result):
    messages = re.findall(r"\bkiln: .*", result.stderr)
    assert len(messages) == 1, result.stderr
    return messages[0]


def host_message(**settings):
    result = run(on_kiln(ask("Q8_0")), **settings)
    assert ANSWER in result.stdout
    return only_message(result)


def devices_message(**settings):
    result = run([KILN, "devices"], succeeds=False, **settings)
    assert "KILN0" not in result.stdout
    return only_message(result)


@pytest.mark.parametrize("message_of", [host_message, devices_message])
def test_no_device(message_of, no_drivers):
    message = message_of(GGML_KILN_DEVICES="", **no_drivers)
    assert re.search(r"\bno\b.*\b(device|GPU)", message, re.IGNORECASE)
    assert re.search(r"install|GGML_KILN_DEVICES", message, re.IGNORECASE)


@pytest.mark.parametrize("message_of", [host_message, devices_message])
@pytest.mark.parametrize("value", ["metal", "opencl:fastest"])
def test_unknown_devices_value(message_of, value):
    message = message_of(GGML_KILN_DEVICES=value)
    assert "GGML_KILN_DEVICES" in message
    assert value.rpartition(":")[2] in message
    assert "cuda" in message or "gpu" in message, "it should name what is accepted"


def test_devices_value_may_have_spaces_and_capitals(trace):
    result = run(on_kiln(ask("Q8_0"), trace), GGML_KILN_DEVICES=" OpenCL:CPU ")
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout


def test_unwritable_trace(tmp_path):
    trace = tmp_path / "missing" / "trace.csv"  # permissions would not stop root
    result = run(on_kiln(ask("Q8_0", "--verbosity", 4), trace))
    about_trace = [line for line in result.stderr.splitlines() if "kiln: " in line and str(trace) in line]
    assert len(about_trace) == 1, result.stderr
    assert "No such file or directory" in about_trace[0]
    assert "KILN0 compute buffer size" in result.stderr, "the host should still run on Kiln"
    assert ANSWER in result.stdout


def test_missing_program(tmp_path):
    program = tmp_path / "llama-cli"
    message = only_message(run(on_kiln([program]), succeeds=False))
    assert str(program) in message
    assert re.search("No such file|not found", message)
