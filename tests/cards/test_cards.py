"""Each card's kernels, at its sub-group width and within its limits, on models of its instructions."""

import platform

import pytest

from stand_ins import SUITE, card, check, run
from tools.paths import KILN

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stand-in needs Intel's CPU runtime")


# With no trial, so that a wrong kernel is not quietly replaced.
@pytest.mark.parametrize(
    ("name", "width", "tier", "cases"),
    [
        ("dg2", 8, "matrix", "layer/experts,op/rows"),
        ("pvc", 16, "matrix", "layer/feed-forward"),
        ("gfx1100", 32, "matrix", "layer/experts"),
        ("gfx1201", 32, "matrix", "layer/experts,attention/Q8_0"),
        ("gfx90a", 64, "matrix", "layer/experts,op/rows"),
        ("tgllp", 8, "sub-group", "attention/F16"),
        ("least", 0, "baseline", "format/F16"),
    ],
)
def test_card(name, width, tier, cases):
    report, log = check(card(name) | {"GGML_KILN_TEST": "no-trial"}, cases)
    assert report["passed"], (report["cases"], log)
    assert (report["device"]["subgroup_size"], report["last_tier"]) == (width, tier)


def test_an_integrated_card_is_written_in_place():
    cases = ["backend/async-pieces/weights", "backend/events", "backend/staged/then-overwritten-by-a-large-write"]
    done = run(card("tgllp") | {"GGML_KILN_TEST": "no-trial"}, SUITE, *cases)
    assert f" {len(cases)} passed, 0 failed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("fault", ["", "commands"])
def test_replay_takes_a_command_buffer_or_does_without(fault):
    report, log = check(card("least") | {"KILN_STAND_IN_FAULT": fault, "GGML_KILN_LOG": "debug"}, "op/replay")
    assert report["passed"], (report["cases"], log)
    assert log.count("a command buffer of") == 1
    assert log.count("launches go one by one") == bool(fault)


def faulty(fault, cache):
    return card("pvc") | {"KILN_STAND_IN_FAULT": fault, "GGML_KILN_CACHE": cache}


def outcome(report):
    return [case["verdict"] for case in report["cases"]], report["last_tier"], report["passed"]


def test_a_wrong_multiply_is_caught_and_replaced(tmp_path):
    variables = faulty("multiply", tmp_path)
    unguarded, _ = check(variables | {"GGML_KILN_TEST": "no-trial"}, "layer/experts")
    assert outcome(unguarded) == (["wrong"], "matrix", False)

    # "replaced" means that the results were right, those of the fusions after the faulty one too.
    report, log = check(variables, "layer/feed-forward")
    assert outcome(report) == (["replaced"], "sub-group", False)
    assert "gave wrong results for MUL_MAT," in log

    again = run(variables, KILN, "check", "--only", "layer/feed-forward")
    assert again.returncode == 1
    assert "in an earlier run" in again.stderr
    assert "fell back from the matrix tier to the sub-group tier" in again.stdout


def test_a_wrong_shuffle_ends_on_the_baseline(tmp_path):
    report, _ = check(faulty("shuffle", tmp_path), "op/rows,op/reductions")
    assert outcome(report) == (["replaced", "replaced"], "baseline", False)


@pytest.mark.parametrize("fault", ["build", "cramped"])
def test_an_unusable_kernel_is_replaced(fault, tmp_path):
    report, log = check(faulty(fault, tmp_path), "op/rows")
    assert outcome(report) == (["replaced"], "sub-group", False)
    assert "cannot be used" in log


def test_a_right_kernel_is_tried_once(tmp_path):
    variables = faulty("", tmp_path) | {"GGML_KILN_LOG": "debug"}
    for tried in (True, False):
        report, log = check(variables, "op/sort")
        assert outcome(report) == (["passed"], "matrix", True)
        assert ("trial of" in log) == tried
