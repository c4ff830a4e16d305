"""The Python side of the emulated GPU. It must not import torch, which is loaded after it."""

import ctypes
import os
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any, NoReturn

from tracereplay.build.device_code import DeviceCode
from tracereplay.emulator import UnsupportedError
from tracereplay.emulator.link import initial_bytes, link
from tracereplay.emulator.ptx import Module
from tracereplay.model.category import Category
from tracereplay.model.evidence import Fault, Raised
from tracereplay.model.trace import Flaw
from tracereplay.replay.channel import Channel
from tracereplay.replay.messages import EMULATOR_VARIABLE, Emulation, Step, StepDone
from tracereplay.source.locate import excerpt_of
from tracereplay.worker.kernel_names import kernel_name

# By compute capability: multiprocessors, KiB of shared memory per block, GiB of memory.
_GPUS = {
    "7.5": (40, 64, 16),
    "8.0": (108, 163, 80),
    "8.6": (84, 99, 48),
    "8.9": (142, 99, 48),
    "9.0": (132, 227, 80),
    "10.0": (148, 227, 180),
    "12.0": (170, 99, 32),
}
_ORDERS = 3
_BEYOND_THE_RUNTIME = re.compile(
    r"NVIDIA driver|CUDA driver|libcuda|InsufficientDriver|NoDevice|CUDA[ -]capable|\bNVML|nvml"
    r"|CUPTI|\bsm_?(9\d|1\d\d)|Hopper|Blackwell|SimpleNamespace"
)
_TORCHS_STREAM = re.compile("philox_(cuda_state|engine_inputs)")
_FAULTS = (*[Category.ILLEGAL_MEMORY_ACCESS] * 3, Category.CRASH, Category.TIMEOUT)
"""By Stop::Kind in runtime/warp.h."""

_LinkKernel = CFUNCTYPE(c_void_p, c_int, c_char_p)
_PlaceVariable = CFUNCTYPE(c_uint64, c_int, c_char_p)
_Abstain = CFUNCTYPE(None, c_char_p)


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("major", "minor", "multiprocessors", "max_shared_bytes")),
        *((name, c_size_t) for name in ("gpu_bytes", "most_bytes")),
        ("link_kernel", _LinkKernel),
        ("place_variable", _PlaceVariable),
        ("abstain", _Abstain),
    )


@cache
def runtime() -> ctypes.CDLL:
    """Loaded first and globally, so that every later library's CUDA calls come here."""
    library = ctypes.CDLL(os.environ[EMULATOR_VARIABLE], os.RTLD_GLOBAL)
    library.emulator_host_address.restype = c_void_p
    library.emulator_fault.restype = c_char_p
    library.emulator_now.restype = c_double
    return library


class EmulatedGpu:
    def __init__(self, emulation: Emulation, channel: Channel) -> None:
        self.emulation, self._channel = emulation, channel
        self._modules: list[list[tuple[DeviceCode, Module]]] = []
        self._variables: dict[tuple[int, str], int] = {}
        self._linked = ctypes.create_string_buffer(b"")
        self.capability = major, minor = tuple(map(int, emulation.arch.rstrip("af").split(".")))
        nearest = min(_GPUS, key=lambda each: abs(float(each) - major - minor / 10))
        multiprocessors, shared_kib, memory_gib = _GPUS[nearest]
        self.max_shared_bytes = shared_kib << 10
        self._settings = _Settings(
            *(major, minor, multiprocessors, self.max_shared_bytes),
            *(memory_gib << 30, emulation.memory_bytes),
            _LinkKernel(self._guarded(self._link_kernel)),
            _PlaceVariable(self._guarded(self._place_variable)),
            _Abstain(lambda reason: self.abstain(reason.decode(errors="replace"))),
        )
        runtime().emulator_configure(byref(self._settings))

    def abstain(self, reason: str) -> NoReturn:
        """Answers the step and leaves, so that no handler can take our gap for a failed kernel."""
        flaw = Flaw(category=Category.UNSUPPORTED, message=f"it needs a real GPU: {reason}")
        try:
            self._channel.send(StepDone(obstacle=flaw))
        finally:
            os._exit(0)

    def begin(self, step: Step) -> None:
        order = step.trial % _ORDERS if step.order is None else step.order
        # What just fitted in a trial must fit in the experiments on it too.
        calls = step.calls if step.action == "forward" else 2 * step.calls
        runtime().emulator_begin_step(order, c_double(self.emulation.budget_s * calls))

    @contextmanager
    def registering(self, codes: Sequence[DeviceCode]) -> Iterator[None]:
        """The kernels that are registered meanwhile are in `codes`."""
        if any(_TORCHS_STREAM.search(code.source) for code in codes):
            self.abstain("it draws from PyTorch's own random stream")
        runtime().emulator_set_loading_module(len(self._modules))
        self._modules.append([(code, Module(code.ptx, code.source_name)) for code in codes])
        try:
            yield
        finally:
            runtime().emulator_set_loading_module(-1)

    def notice(self, raised: Raised | None) -> None:
        """Some code goes round the runtime, and fails for want of the driver or a newer GPU."""
        if raised and raised.kind != "build" and _BEYOND_THE_RUNTIME.search(raised.message):
            self.abstain(f"{raised.type}: {raised.message}")

    def conclude(self, raised: Raised | None) -> Fault | None:
        """Ends a step, and gives the fault that a kernel met in it."""
        runtime().emulator_before_host_reads()
        self.notice(raised)
        if not (record := runtime().emulator_fault().decode(errors="replace")):
            return None
        kind, module, kernel, line, message = record.split("\t")
        code, _ = self._defining(int(module), kernel)
        return Fault(
            category=_FAULTS[int(kind)],
            kernel=kernel_name(kernel),
            message=message,
            excerpt=excerpt_of(code.source, int(line)) if int(line) else None,
        )

    def _guarded(self, call: Callable[[int, str], int]) -> Callable[[int, bytes], int]:
        def guarded(module: int, name: bytes) -> int:
            try:
                return call(module, name.decode())
            except Exception as error:  # noqa: BLE001 - an exception cannot cross the C++ that called
                cause = traceback.format_exception_only(error)[-1].strip()
                self.abstain(f"its device code could not be read ({cause})")

        return guarded

    def _defining(self, module: int, name: str) -> tuple[DeviceCode, Module]:
        for code, parsed in self._modules[module]:
            if name in parsed.functions or name in parsed.variables:
                return code, parsed
        raise UnsupportedError(f"the build kept no PTX for {name}")

    def _link_kernel(self, module: int, name: str) -> int:
        code, parsed = self._defining(module, name)
        registers = code.registers.get(name, 0)
        text = link(parsed, name, registers, lambda each: self._place_variable(module, each))
        self._linked = ctypes.create_string_buffer(text.encode())
        return ctypes.addressof(self._linked)

    def _place_variable(self, module: int, name: str) -> int:
        if (module, name) not in self._variables:
            variable = self._defining(module, name)[1].variables[name]
            address: Any = c_void_p()
            runtime().cudaMalloc(byref(address), c_size_t(variable.size))
            self._variables[module, name] = address.value
            data = initial_bytes(variable, lambda each: self._place_variable(module, each))
            runtime().cudaMemcpy(address, data, c_size_t(len(data)), 0)
        return self._variables[module, name]
