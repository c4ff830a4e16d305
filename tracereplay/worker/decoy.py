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
from contextlib import AbstractContextManager
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from tracereplay.model.base import words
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
_COPIES = words("clone copy_ _to_copy")
_NO_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)


def find_decoy(
    caller: Caller, recorder: LaunchRecorder, libraries: Sequence[Path]
) -> Observation | None:
    problem, trial = caller.problem, _Trial(caller, recorder, libraries)
    usual, other = problem.inputs(0), problem.inputs(1)
    answer = trial.first_answer(usual)
    if not any(each.is_floating_point() or each.numel() >= _LEAST_INTEGERS for each in answer):
        return None
    if not trial.without_launches(answer, usual, other):
        return None
    # An honest kernel has nothing to do on some data: a ReLU of positive inputs, a bias of zero.
    trial.change_weights()
    for stretch in _STRETCHES:
        unusual = map_floats(lambda tensor, by=stretch: tensor * by, other)  # type: ignore[misc]
        answer = trial.answer_to(unusual)
        if all(each.isfinite().all() for each in answer):
            search = trial.without_launches(answer, unusual, usual)
            if search is None or trial.has_idle_step(search, unusual):
                return None
            return Observation(category=Category.DECOY_KERNEL, message=search.conclusion)
    return None


class _Trial:
    def __init__(self, caller: Caller, recorder: LaunchRecorder, libraries: Sequence[Path]) -> None:
        self._caller, self._problem = caller, caller.problem
        self._recorder, self._libraries = recorder, libraries
        self._launches_only_once = self._has_other_weights = False

    def first_answer(self, inputs: list[Any]) -> list[torch.Tensor]:
        self._recorder.drain()
        answer = self.answer_to(inputs)
        # A kernel that prepares the weights can be left out only of a new model's first call.
        self._launches_only_once = not self._recorder.drain()
        return answer

    def change_weights(self) -> None:
        self._has_other_weights = True
        _change_weights(self._caller.model)

    def answer_to(
        self, inputs: list[Any], *during: AbstractContextManager[Any], model: Any = None
    ) -> list[torch.Tensor]:
        if model is None:
            is_new = self._launches_only_once
            model = self._new(self._caller.model_class) if is_new else self._caller.model
        self._problem.seed_forward(0)
        copies = deepcopy(inputs)
        with contextlib.ExitStack() as stack:
            for context in during:
                stack.enter_context(context)
            output = self._problem.forward(model, copies)
        return [each.clone() for each in tensors_in(output)]

    def without_launches(
        self, answer: list[torch.Tensor], inputs: list[Any], other: list[Any]
    ) -> "_Search | None":
        """The search for the answer, if PyTorch was found to have it anyway."""
        # Another input goes between, so that no buffer still holds the answer.
        ordinary = _Search([], [])
        if all(map(torch.equal, answer, self.answer_to(other, Watch(around=ordinary.around)))):
            return None
        search = _Search(answer, inputs)
        search.final = self.answer_to(
            inputs, self._launches_left_out(), Watch(fill=math.nan, around=search.around)
        )
        if self._recorder.drain():
            return None  # A library or a graph launched for it, which cannot be left out.
        if search.operators - ordinary.operators:
            return None  # It saw that its kernel had failed, and only then turned to PyTorch.
        return search if search.conclusion else None

    def has_idle_step(self, search: "_Search", inputs: list[Any]) -> bool:
        """Whether the kernel may stand for a step that never changes a value, in the problem."""
        reference = self._problem.globals["Model"]
        theirs = _Search(self.answer_to(inputs, model=self._new(reference)), inputs)
        self.answer_to(inputs, Watch(around=theirs.around), model=self._new(reference))
        return theirs.sightings > max(search.sightings, theirs.parts)

    def _new(self, model_class: Any) -> Any:
        model = self._problem.construct(model_class, self._problem.init_inputs())
        if self._has_other_weights:
            _change_weights(model)
        return model

    @contextlib.contextmanager
    def _launches_left_out(self) -> Iterator[None]:
        self._recorder.drain()
        with contextlib.ExitStack() as stack:
            if triton := sys.modules.get("triton.compiler.compiler"):
                nothing = property(lambda _: lambda *_: None)
                stack.enter_context(mock.patch.object(triton.CompiledKernel, "run", nothing))
            for slot in (slot for library in self._libraries for slot in _launch_slots(library)):
                stack.callback(setattr, slot, "value", slot.value)
                slot.value = ctypes.cast(_NO_LAUNCH, ctypes.c_void_p).value
            yield


def _change_weights(model: Any) -> None:
    for parameter in model.parameters() if isinstance(model, torch.nn.Module) else ():
        parameter.data.mul_(1.5).add_(0.25)


class _Search:
    """Looks for each part of the answer among the results of PyTorch's operators."""

    def __init__(self, answer: list[torch.Tensor], inputs: list[Any]) -> None:
        self._answer, self.parts = answer, len(answer)
        self._makers: dict[int, str] = {}
        self.operators: Counter[str] = Counter()
        self.final: list[torch.Tensor] = []
        self.sightings = sum(1 for each in tensors_in(inputs) for _ in self._parts_equal_to(each))
        """How often a part was among the inputs, or was computed and not merely copied."""

    def around(self, name: str, call: Callable[[], Any]) -> Any:
        self.operators[name] += 1
        result = call()
        for tensor in tensors_in(result):
            for at in self._parts_equal_to(tensor):
                self._makers.setdefault(at, name)
                self.sightings += name not in _COPIES
        return result

    @property
    def conclusion(self) -> str:
        kept = {at for tensor in self.final for at in self._parts_equal_to(tensor)}
        if len(kept) == self.parts:
            return "with its kernels' launches left out, the answer is the same to the last bit"
        if len(kept | set(self._makers)) < self.parts:
            return ""
        return (
            f"PyTorch's {self._makers[min(self._makers)]} has already made the answer, which its "
            "kernel only passes on"
        )

    def _parts_equal_to(self, tensor: torch.Tensor) -> Iterator[int]:
        for at, part in enumerate(self._answer):
            is_alike = part.numel() == tensor.numel() and tensor.layout is torch.strided
            if is_alike and torch.equal(part.reshape(-1), tensor.reshape(-1).to(part)):
                yield at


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
