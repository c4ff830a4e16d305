"""A Triton driver for the emulated GPU: the real compiler makes the PTX, and the emulator runs it.

Triton's interpreter is no substitute. It accepts code that the compiler refuses, lacks libdevice,
and computes neither bfloat16 nor TF32 as a GPU does.
"""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.driver import GPUDriver
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner

from tracereplay.build.device_code import DeviceCode
from tracereplay.replay.messages import SUBMISSION_FILE
from tracereplay.worker.emulation.device import EmulatedGpu, runtime

# Code for later GPUs multiplies matrices with instructions that are not emulated.
_NEWEST_TARGET = 89
_DYNAMIC_SHARED_ATTRIBUTE = 8
_SCRATCH_ARGUMENTS = 2
_BEFORE_ARGUMENTS = 6  # the stream, the function, two kinds of metadata and two hooks
_SCALARS: dict[str, Any] = {"fp32": ctypes.c_float, "f32": ctypes.c_float, "fp64": ctypes.c_double}


class _Extent(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


def install(gpu: EmulatedGpu) -> None:
    triton.runtime.driver.set_active(_Driver(gpu))
    load, bench = CompiledKernel._init_handles, Autotuner._bench

    def load_with_ptx(kernel: Any) -> None:
        if kernel.module is None:
            # In place of the machine code. All of Triton's PTX would pass for the author's asm.
            kernel.kernel = kernel.asm["ptx"].replace("// begin inline asm", "")
        load(kernel)

    def bench_until_one_works(tuner: Any, *arguments: Any, **keywords: Any) -> list[float]:
        """Nothing here tells which would be fastest, so the first that runs is chosen."""
        if vars(tuner).get("settled_call") is tuner.nargs:
            return [float("inf")] * 3
        times: list[float] = bench(tuner, *arguments, **keywords)
        if times[0] != float("inf"):
            tuner.settled_call = tuner.nargs
        return times

    CompiledKernel._init_handles, Autotuner._bench = load_with_ptx, bench_until_one_works


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self, gpu: EmulatedGpu) -> None:
        GPUDriver.__init__(self)
        self._gpu, self._kernels = gpu, 0
        self.launcher_cls = lambda source, metadata: _Launcher(gpu, source, metadata)
        self.utils = SimpleNamespace(
            load_binary=self._load,
            unload_module=lambda _: None,
            get_device_properties=self._properties,
        )

    def get_current_target(self) -> Any:
        major, minor = self._gpu.capability
        return GPUTarget("cuda", min(10 * major + minor, _NEWEST_TARGET), 32)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def run_once(call: Callable[[], None], **_: object) -> list[float]:
            call()
            return [1.0] * 3

        return run_once

    def _properties(self, device: int) -> dict[str, int]:
        gpu = torch.cuda.get_device_properties(device)
        return {
            "max_shared_mem": self._gpu.max_shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": 32,
        }

    def _load(self, name: str, ptx: str, shared_bytes: int, _: int) -> tuple[int, ...]:
        """Gives the module, the function, its registers and spills, and the most threads."""
        file = Path.home() / SUBMISSION_FILE  # A reference may use Triton too, and has none.
        source = file.read_text(encoding="utf-8") if file.exists() else ""
        self._kernels += 1
        handle = ctypes.c_void_p(self._kernels)
        code = DeviceCode(source_name=SUBMISSION_FILE, source=source, ptx=ptx, registers={})
        with self._gpu.registering([code]):
            runtime()["__cudaRegisterFunction"](None, handle, None, name.encode())
        runtime().cudaFuncSetAttribute(handle, _DYNAMIC_SHARED_ATTRIBUTE, shared_bytes)
        return self._kernels, self._kernels, 32, 0, 1024


class _Launcher:
    def __init__(self, gpu: EmulatedGpu, source: Any, metadata: Any) -> None:
        self._gpu, self._types, self._metadata = gpu, tuple(source.signature.values()), metadata
        if metadata.global_scratch_size or metadata.num_ctas > 1:
            gpu.abstain("its Triton kernel uses tensor descriptors or clusters")

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        values = list(self._packed(self._types, rest[_BEFORE_ARGUMENTS:]))
        values += [ctypes.c_uint64() for _ in range(_SCRATCH_ARGUMENTS)]
        if x * y * z <= 0:
            return
        status = runtime().cudaLaunchKernel(
            ctypes.c_void_p(rest[1]),
            _Extent(x, y, z),
            _Extent(32 * self._metadata.num_warps, 1, 1),
            (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)),
            ctypes.c_size_t(self._metadata.shared),
            ctypes.c_void_p(rest[0]),
        )
        if status:
            runtime().cudaGetLastError()
            raise RuntimeError("Triton Error [CUDA]: invalid argument")

    def _packed(self, types: tuple[Any, ...], values: tuple[Any, ...]) -> Iterator[Any]:
        for at, (kind, value) in enumerate(zip(types, values, strict=True)):
            if isinstance(kind, tuple):
                yield from self._packed(kind, value)
            elif kind.startswith("*"):
                yield ctypes.c_uint64(_pointer(value, at))
            elif kind in _SCALARS:
                yield _SCALARS[kind](value)
            elif kind[0] in "iu":
                yield ctypes.c_int64(value)
            elif kind != "constexpr":
                self._gpu.abstain(f"its Triton kernel takes an argument of type {kind}")


def _pointer(value: Any, position: int) -> int:
    if not hasattr(value, "data_ptr"):
        return int(value or 0)
    address: int = value.data_ptr()
    if address and not runtime().emulator_host_address(ctypes.c_uint64(address)):
        raise ValueError(
            f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)"
        )
    return address
