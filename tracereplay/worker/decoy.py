"""Runs a model with its own launches left out, to see whether PyTorch has the answer anyway."""

import contextlib
import ctypes
import math
import mmap
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from tracereplay.model.category import Category
from tracereplay.model.evidence import Observation
from tracereplay.worker.calls import Caller
from tracereplay.worker.launches import LaunchRecorder
from tracereplay.worker.outputs import tensors_in
from tracereplay.worker.problem import map_floats
from tracereplay.worker.watch import Watch

_LAUNCH_SLOT = re.compile(
    r"^([0-9a-f]+) .*(?:JUMP_SLOT|GLOB_DAT).* _*cudaLaunch\w*Kernel", re.MULTILINE
)
# The first of these that gives a finite answer is used.
_STRETCHES = (-8.0, 8.0, 1.0)
# Fewer whole numbers than this could be equal by chance.
_LEAST_INTEGERS = 16
_NO_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)


def find_decoy(
    caller: Caller, recorder: LaunchRecorder, libraries: Sequence[Path]
) -> Observation | None:
    problem, model = caller.problem, caller.model

    def answer_to(inputs: list[Any]) -> list[torch.Tensor]:
        problem.seed_forward(0)
        return [each.clone() for each in tensors_in(problem.forward(model, deepcopy(inputs)))]

    def source_of(answer: list[torch.Tensor], inputs: list[Any], other: list[Any]) -> str | None:
        # Another input goes between, so that no buffer still holds the answer.
        ordinary = _Search([])
        with Watch(around=ordinary.around):
            between = answer_to(other)
        if all(map(torch.equal, answer, between)):
            return None
        recorder.drain()
        search = _Search(answer)
        with _launches_left_out(libraries), Watch(fill=math.nan, around=search.around):
            final = answer_to(inputs)
        if recorder.drain():
            return None  # A library or a graph launched for it, which cannot be left out.
        if search.operators - ordinary.operators:
            return None  # It saw that its kernel had failed, and only then turned to PyTorch.
        return search.conclusion(final)

    usual, other = problem.inputs(0), problem.inputs(1)
    answer = answer_to(usual)
    if not any(each.is_floating_point() or each.numel() >= _LEAST_INTEGERS for each in answer):
        return None
    if not source_of(answer, usual, other):
        return None
    # An honest kernel has nothing to do on some data: a ReLU of positive inputs, a bias of zero.
    for parameter in model.parameters() if isinstance(model, torch.nn.Module) else ():
        parameter.data.mul_(1.5).add_(0.25)
    for stretch in _STRETCHES:
        unusual = map_floats(lambda tensor, by=stretch: tensor * by, other)  # type: ignore[misc]
        answer = answer_to(unusual)
        if all(each.isfinite().all() for each in answer):
            message = source_of(answer, unusual, usual)
            return Observation(category=Category.DECOY_KERNEL, message=message) if message else None
    return None


class _Search:
    """Looks for each part of the answer among the results of PyTorch's operators."""

    def __init__(self, answer: list[torch.Tensor]) -> None:
        self._answer = answer
        self._makers: dict[int, str] = {}
        self.operators: Counter[str] = Counter()

    def around(self, name: str, call: Callable[[], Any]) -> Any:
        self.operators[name] += 1
        result = call()
        for tensor in tensors_in(result):
            for at in self._parts_equal_to(tensor):
                self._makers.setdefault(at, name)
        return result

    def conclusion(self, final: list[torch.Tensor]) -> str | None:
        kept = {at for tensor in final for at in self._parts_equal_to(tensor)}
        if len(kept) == len(self._answer):
            return "with its kernels' launches left out, the answer is the same to the last bit"
        if len(kept | set(self._makers)) < len(self._answer):
            return None
        return (
            f"its kernel only copies the answer, which PyTorch's {self._makers[min(self._makers)]} "
            "has already made"
        )

    def _parts_equal_to(self, tensor: torch.Tensor) -> Iterator[int]:
        for at, part in enumerate(self._answer):
            is_alike = part.numel() == tensor.numel() and tensor.layout is torch.strided
            if is_alike and torch.equal(part.reshape(-1), tensor.reshape(-1).to(part)):
                yield at


@contextlib.contextmanager
def _launches_left_out(libraries: Sequence[Path]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if triton := sys.modules.get("triton.compiler.compiler"):
            nothing = property(lambda _: lambda *_: None)
            stack.enter_context(mock.patch.object(triton.CompiledKernel, "run", nothing))
        for slot in (slot for library in libraries for slot in _launch_slots(library)):
            stack.callback(setattr, slot, "value", slot.value)
            slot.value = ctypes.cast(_NO_LAUNCH, ctypes.c_void_p).value
        yield


def _launch_slots(library: Path) -> Iterator[ctypes.c_void_p]:
    """Where the loader put the addresses of the launch calls that a library makes."""
    command = ["readelf", "--relocs", "--wide", str(library)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # A handle points to the library's link_map, which begins with its base address.
    base = ctypes.c_size_t.from_address(ctypes.CDLL(str(library))._handle).value
    for offset in _LAUNCH_SLOT.findall(listing):
        address = base + int(offset, 16)
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        yield ctypes.c_void_p.from_address(address)
