"""A harness's message explains an attempt that was not replayed, and proves nothing."""

import pytest

import tracereplay
from tests.support import SWISH, turn

NOT_COMPILED = "submit_kernel FAILED: kernel did not compile.\n"
BUILD = NOT_COMPILED + "Error building extension 'swish': [1/3] g++\n"
WRONG = "submit_kernel FAILED: correctness check did not pass (? trials).\n"


@pytest.mark.parametrize(
    ("message", "category"),
    [
        (NOT_COMPILED + "torchrun eval timed out after 300s (world_size=8)", "harness.timeout"),
        (NOT_COMPILED + "eval returned None (lock contention)", "harness.build_lock"),
        ("submit_kernel FAILED: enqueue error: full", "harness.error"),
        (BUILD + 'cuda.cu(9): error: identifier "blockIdy" is undefined', "build.compile_error"),
        (BUILD + "cuda.cu:1:10: fatal error: cudnn.h: No such file or directory", "harness.error"),
        (
            BUILD + "main.cpp:4:9: error: 'swish' was not declared in this scope\n    4 | m.def(",
            "build.binding_error",
        ),
        (NOT_COMPILED + "ImportError: a.so: undefined symbol: _Z5swishv", "build.link_error"),
        (
            NOT_COMPILED + "CUDA error: an illegal memory access was encountered",
            "run.illegal_memory_access",
        ),
        (WRONG + "runtime_error: expected scalar type Half but found Float", "python.exception"),
        (WRONG + "correctness_issue: Output shape mismatch: Expected", "output.shape_mismatch"),
        (
            WRONG + "correctness_issue: Output mismatch\nmax_difference: ['nan']",
            "output.not_finite",
        ),
        (
            WRONG + "correctness_issue: Output mismatch\nmax_difference: ['0.3']",
            "output.value_mismatch",
        ),
    ],
)
def test_a_message_explains(tmp_path, message, category):
    (tmp_path / "log.txt").write_text(turn(0, SWISH, message))
    (result,) = tracereplay.diagnose(tmp_path, depth="static").diagnoses
    assert (result.verdict, result.category, result.findings[0].basis) == (
        "unverified",
        category,
        "recorded",
    )
