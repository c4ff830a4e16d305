"""The fast build never changes whether a source builds."""

import re
from dataclasses import dataclass

import pytest

from tests.support import DEVICES, KERNELS, SWISH_REFERENCE, edit, without_stock_builds

SUBMISSION = '''import torch
from torch.utils.cpp_extension import load_inline

extension = load_inline(
    "trap", "torch::Tensor run(torch::Tensor x);", r"""{source}""",
    functions=["run"], extra_cuda_cflags={flags},
)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return extension.run(x)
'''
REFERENCE = edit(SWISH_REFERENCE, "x * torch.sigmoid(x)", "2 * x + 1")


@dataclass
class Trap:
    code: str
    builds: bool
    declined: bool


def read_traps():
    macros, *parts = re.split(
        r"^// === (.*): (.*)\n", (KERNELS / "traps.cu").read_text(), flags=re.M
    )
    for name, labels, source in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        stock, fast, *flags = labels.split(", ")
        code = SUBMISSION.format(source=macros + source, flags=flags)
        yield name, Trap(code, stock == "builds", fast == "declined")


TRAPS = dict(read_traps())
CODES = {name: trap.code for name, trap in TRAPS.items()}


@pytest.fixture(scope="module", params=DEVICES)
def fast_only(diagnose, request):
    with without_stock_builds():
        return diagnose(CODES, REFERENCE, device=request.param, timing=False)


@pytest.fixture(scope="module")
def stock(diagnose):
    return diagnose(CODES, REFERENCE, build="stock")


@pytest.mark.parametrize("name", TRAPS)
def test_fast_build_agrees_or_declines(fast_only, name):
    trap, result = TRAPS[name], fast_only[name]
    expected = (None, None) if trap.declined else ("fast", trap.builds)
    built = False if "older torch" in str(result.findings) else result.built
    assert (result.build, built) == expected, result.findings


@pytest.mark.parametrize(
    "name", [name for name, trap in TRAPS.items() if trap.builds and not trap.declined]
)
def test_what_the_fast_build_makes_is_right(fast_only, name):
    assert fast_only[name].verdict == "pass", fast_only[name].findings


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAPS)
def test_stock_build_does_what_the_trap_says(stock, name):
    assert stock[name].build == "stock"
    assert bool(stock[name].built) == TRAPS[name].builds, stock[name].findings
