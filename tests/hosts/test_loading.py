"""Taking over from a stock backend, and meeting another ggml. Stand-ins play the card, the backend and that ggml."""

import os

import pytest

from stock import run
from tools.paths import KILN

PLUGIN = KILN.with_name("libggml-kiln.so")
STAND_INS = KILN.parent / "tests" / "stand-in"
CARD = {
    "GGML_KILN_DEVICES": "cuda",
    "KILN_STAND_IN_CAPABILITY": "86",
    "LD_LIBRARY_PATH": f"{STAND_INS}:{os.environ.get('LD_LIBRARY_PATH', '')}",
}
LOAD_KILN = ["--load", PLUGIN]
STOCK = {"linked": ["--stock"], "loaded": ["--load", STAND_INS / "libstock-backend.so"]}


def listing(*arguments, **settings):
    result = run([STAND_INS / "listing-host", *arguments], **CARD, **settings)
    return result.stdout.split(), result.stderr


@pytest.fixture(params=STOCK)
def stock(request):
    return STOCK[request.param]


@pytest.mark.parametrize("kiln", [LOAD_KILN, ["--kiln"]], ids=["plug-in", "static-library"])
def test_takes_over(stock, kiln):
    devices, log = listing(*stock, *kiln)
    assert devices == ["KILN0"]
    assert "taking over from the Stock backend" in log


def test_takes_over_each_time_that_the_host_loads_its_backends(stock):
    assert listing(*[*stock, *LOAD_KILN] * 3)[0] == ["KILN0"]


@pytest.mark.parametrize("flags", [["-dev", "STOCK0"], ["--device=kiln0, stock0"], ["-dev", "KILN0/STOCK0"]])
def test_spares_a_backend_that_a_flag_names(stock, flags):
    assert listing(*stock, *LOAD_KILN, *flags)[0] == ["STOCK0", "KILN0"]


def test_spares_a_backend_that_a_variable_names(stock):
    assert listing(*stock, *LOAD_KILN, LLAMA_ARG_DEVICE="STOCK0")[0] == ["STOCK0", "KILN0"]


def test_an_integrated_gpu_does_not_keep_its_backend(stock):
    assert listing(*stock, *LOAD_KILN, KILN_STAND_IN_STOCK="si")[0] == ["KILN0"]


def test_leaves_a_backend_that_shares_no_card(stock):
    devices, log = listing(*stock, *LOAD_KILN, KILN_STAND_IN_STOCK="i")
    assert devices == ["STOCK0", "KILN0"]
    assert "the Stock backend" not in log


@pytest.mark.parametrize("settings", [{"KILN_STAND_IN_STOCK": "sc"}, {"GGML_KILN_DISABLE": "takeover"}])
def test_says_what_to_do_when_the_backend_stays(stock, settings):
    devices, log = listing(*stock, *LOAD_KILN, **settings)
    assert devices[0] == "STOCK0"
    assert "-dev KILN0" in log


@pytest.mark.parametrize(("kind", "warns"), [("api-3a", False), ("version", True)])
def test_fits_itself_to_another_ggml(kind, warns):
    result = run([STAND_INS / "other-ggml", kind, PLUGIN], **CARD)
    assert result.stdout == "API 3, alignment 128, sound\n"
    assert ("newer than any" in result.stderr) == warns


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("api-4", "API version"),
        ("lists-only", "ggml_backend_tensor_set"),
        ("tensor", "size of its tensors"),
        ("properties", "device properties"),
    ],
)
def test_refuses_a_ggml_that_it_cannot_verify(kind, cause):
    assert cause in run([STAND_INS / "other-ggml", kind, PLUGIN], succeeds=False, **CARD).stderr


def test_chooses_an_nvrtc_that_knows_the_card():
    assert "NVRTC 12." in run([KILN, "devices"], **CARD | {"KILN_STAND_IN_CAPABILITY": "70"}).stdout
    unknown = run([KILN, "devices"], succeeds=False, **CARD | {"KILN_STAND_IN_CAPABILITY": "990"})
    assert "no libnvrtc that suits" in unknown.stderr
