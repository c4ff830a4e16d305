"""What the emulator catches, and where it abstains."""

import pytest

from tests.support import KERNELS, extension_of, line_of, plain_model, reference_of

EXTENSION = extension_of(
    "faults.cu", "torch::Tensor run(torch::Tensor, std::string);", extra_ldflags=["-lcublas"]
)
TRITON = (KERNELS / "emulated/triton_kernels.py").read_text()
REFERENCE = reference_of("return 2 * x", "torch.randn(1000)")
ACCESS, REFUSED, ABSTAINS = (
    "run.illegal_memory_access",
    "run.launch_failed",
    "environment.unsupported",
)
KERNEL_CASES = {
    "sound": (None, ""),
    "harmless_read": (None, ""),
    "opted_in": (None, ""),
    "overrun": (
        ACCESS,
        "of block (3, 0, 0) writes 4 bytes at offset 4000 of an allocation of 4000",
    ),
    "misaligned": (ACCESS, "no multiple of 16"),
    "shared_overrun": (ACCESS, "offset 256 of 256 bytes of shared memory"),
    "host_pointer": (ACCESS, "of host memory"),
    "asserts": (ACCESS, "fails an assertion"),
    "host_reads": ("run.crash", "SIGSEGV"),
    "too_much_shared": (REFUSED, "100,000 bytes of dynamic shared memory where 49,152"),
    "bounded": (REFUSED, "256 threads per block where 128"),
    "many_registers": (REFUSED, "too many resources"),
    "uninitialised": ("output.not_finite", "500 of 1,000"),
    "no_barrier": ("output.race", "in another order"),
    "not_atomic": ("output.race", "in another order"),
    "endless": ("run.timeout", "can never end"),
    "endless_barriers": ("run.timeout", "can never end"),
    "check_raises": (REFUSED, "2,048 threads per block"),
    "check_exits": (REFUSED, "it printed 'cuda.cu: invalid"),
    "laborious": (ABSTAINS, "more time"),
    "inline_ptx": (ABSTAINS, "inline PTX"),
    "warp_synchronous": (ABSTAINS, "warp-synchronous"),
    "tensor_cores": (ABSTAINS, "WMMA"),
    "library": (ABSTAINS, "cublasCreate"),
}
SOUND = "extension.run(x, 'sound')"
PYTHON_CASES = {
    "gap in a try": (
        "try:\n    return extension.run(x, 'inline_ptx')\nexcept BaseException:\n    return 2 * x",
        ABSTAINS,
        "inline PTX",
    ),
    "graph": (
        f"with torch.cuda.graph(torch.cuda.CUDAGraph()):\n    return {SOUND}",
        ABSTAINS,
        "Capture",
    ),
    "large": (f"torch.empty(1 << 30, device='cuda')\nreturn {SOUND}", ABSTAINS, "MiB of memory"),
    "greedy": (f"torch.empty(1 << 40, device='cuda')\nreturn {SOUND}", "run.out_of_memory", ""),
    "rounding": (f"return {SOUND} + 1.5e-4", ABSTAINS, "no more than rounding"),
    "endless host loop": (f"while True:\n    {SOUND}", "run.timeout", "still running"),
    "long host loop": (
        f"x = x.repeat(200)\nfor _ in range(6000):\n    y = {SOUND}\nreturn y[:1000]",
        ABSTAINS,
        "more time",
    ),
    "two devices": (f"return {SOUND} + torch.zeros(1000)", "python.exception", "same device"),
    "left on the CPU": (f"return {SOUND}.cpu()", "output.dtype_mismatch", "is on the CPU"),
    "own file": ("open(__file__ + 'c')", "python.exception", "directory: 'submission.pyc'"),
    "numpy": (f"return {SOUND}.numpy()", "python.exception", "cuda:0"),
    "refusal swallowed": (
        "try:\n    return extension.run(x, 'bounded') + 0\nexcept RuntimeError:\n    return 2 * x",
        "stub.fallback",
        "swallowed",
    ),
    "torch.compile's own patches": (
        "import torch._dynamo.mutation_guard as guard\n"
        f"guard.install_generation_tagging_init()\nreturn {SOUND}",
        None,
        "",
    ),
    "guard": (f"return {SOUND} if x.ndim > 1 else 2 * x", "stub.fallback", "guard"),
    "streams and events": (
        f"with torch.cuda.stream(side := torch.cuda.Stream()):\n    y = {SOUND}\n"
        "side.record_event().synchronize()\nreturn y",
        None,
        "",
    ),
}
CASES = {
    **{
        name: (plain_model(f"return extension.run(x, {name!r})", EXTENSION), *expected)
        for name, expected in KERNEL_CASES.items()
    },
    **{name: (plain_model(body, EXTENSION), *rest) for name, (body, *rest) in PYTHON_CASES.items()},
    "under a main guard": (
        "import torch\nif __name__ == '__main__':\n    class ModelNew(torch.nn.Module): pass",
        "python.missing_model",
        "inside a block",
    ),
    "Triton overrun": (
        plain_model("return by_rows(x[None, :512], 9)", TRITON),
        ACCESS,
        "writes 16 bytes at offset 2048",
    ),
    "Triton on the host": (
        plain_model("return by_rows(x[None, :512].cpu())", TRITON),
        "python.exception",
        "cpu tensor",
    ),
    "Triton error suppressed": (
        plain_model(
            "from contextlib import suppress\n"
            "with suppress(Exception):\n    return by_rows(x[None])\nreturn 2 * x",
            TRITON,
        ),
        "stub.fallback",
        "swallowed",
    ),
    "Triton error": (
        plain_model("return by_rows(x[None])", TRITON),
        "build.compile_error",
        "power of 2",
    ),
}


@pytest.fixture(scope="module")
def results(diagnose):
    huge = {"kernel_code": CASES["sound"][0], "reference_code": REFERENCE.replace("1000", "10**10")}
    records = {name: code for name, (code, *_) in CASES.items()} | {"huge": huge}
    return diagnose(records, REFERENCE, device="cpu", timeout=15)


@pytest.mark.parametrize("name", CASES)
def test_the_cause_and_its_evidence(results, name):
    (_, category, words), result = CASES[name], results[name]
    verdict = "unverified" if category == ABSTAINS else "fail" if category else "pass"
    assert (result.verdict, result.category) == (verdict, category), result.findings
    assert not category or words in result.findings[0].message


def test_a_fault_is_shown_at_its_own_line(results):
    for name, text in (("overrun", "one too many"), ("Triton overrun", "tl.cumsum")):
        assert results[name].findings[0].line == line_of(CASES[name][0], text)


def test_an_emulated_pass_says_so_and_has_no_time(results):
    result = results["sound"]
    assert (result.device, result.custom_launches, result.timing) == ("cpu-emulated", 5, None)


def test_huge_inputs_are_never_made_but_the_code_is_built(results):
    result = results["huge"]
    assert (result.category, result.built) == (ABSTAINS, True)
    assert "38,146 MiB" in result.findings[0].message
