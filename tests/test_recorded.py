"""A harness's message explains an attempt that was not replayed, and proves nothing."""

import pytest

import tracereplay
from tests.support import SWISH, turn

FAILED = "submit_kernel FAILED: "
UNEXPECTED = FAILED + "unexpected error during tool execution.\n"
NOT_COMPILED = "submit_kernel FAILED: kernel did not compile.\n"
BUILD = NOT_COMPILED + "Error building extension 'swish': [1/3] g++\n"
STYLE = "static_check FAILED: strict violations found.\n"
WRONG = "submit_kernel FAILED: correctness check did not pass (? trials).\n"


@pytest.mark.parametrize(
    ("message", "category"),
    [
        (NOT_COMPILED + "torchrun eval timed out after 300s (world_size=8)", "harness.timeout"),
        (NOT_COMPILED + "eval returned None (lock contention)", "harness.build_lock"),
        ("submit_kernel FAILED: enqueue error: full", "harness.error"),
        ("submit_kernel FAILED: eval server did not respond within 590s", "harness.timeout"),
        (UNEXPECTED + "_WorkItemTimeout: 900", "harness.timeout"),
        (UNEXPECTED + "KeyError: 'kernel_code'", "format.bad_call"),
        (UNEXPECTED, "harness.error"),
        (FAILED + "persistent build/lock contention after retries.", "harness.build_lock"),
        (FAILED + "CUDA out of memory after retries. Use less.", "run.out_of_memory"),
        (FAILED + "TypeError: cannot unpack non-iterable NoneType object", "harness.error"),
        (FAILED + "TypeError: __init__() takes 1 positional argument", "python.signature_mismatch"),
        (FAILED + "ModelNew class not found or syntax error prevented", "python.syntax_error"),
        (FAILED + "ImportError.", "python.exception"),
        (FAILED + "OSError.\n[Errno 28] No space left on device", "harness.error"),
        (FAILED + "nsight-python package not installed.", "harness.error"),
        (FAILED + "cuobjdump not found in PATH.", "harness.error"),
        (FAILED + "profiling timed out (900s).", "harness.timeout"),
        (FAILED + "torchrun worker exited with code 1.", "harness.error"),
        (FAILED + "parsed 6/8 ranks; missing ranks=[2, 3]", "harness.error"),
        (NOT_COMPILED + "torchrun eval produced no result file", "harness.error"),
        (NOT_COMPILED + "could not parse torchrun result", "harness.error"),
        (NOT_COMPILED + "init_process_group failed: RuntimeError: x", "harness.error"),
        (NOT_COMPILED + "eval_kernel_against_ref raised: ValueError: x", "python.exception"),
        (NOT_COMPILED + "a.so: cannot open shared object file", "build.compile_error"),
        (NOT_COMPILED + "unknown error", "harness.error"),
        (NOT_COMPILED + "unknown compilation error", "harness.error"),
        (WRONG + "runtime_error: missing stress ref for tier large", "harness.error"),
        (WRONG + "runtime_error: cannot unpack non-iterable NoneType object", "python.exception"),
        (WRONG + "runtime_error: CUDA error: uncorrectable ECC error encountered", "harness.error"),
        (FAILED + "RuntimeError: Found no NVIDIA driver on your system.", "harness.error"),
        (UNEXPECTED + "ConnectionResetError: [Errno 104]", "harness.error"),
        ("compile_kernel FAILED: RuntimeError.\nan illegal memory access", "harness.error"),
        (NOT_COMPILED + "name 'tl' is not defined", "python.exception"),
        (STYLE + "ERROR: Contains try-except block\nWARNING: Uses torch.nn", "stub.fallback"),
        (STYLE + "ERROR: Missing __global__ kernel definition", "stub.no_kernel"),
        ("Tool call limit reached. No further tool calls will be executed.", "format.bad_call"),
        (WRONG, "output.value_mismatch"),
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
