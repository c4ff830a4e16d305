"""Runs PyTorch's own CUDA operators on the CPU, over the emulated GPU's memory.

The tensors really are CUDA tensors, in Python and in C++, so every guard takes its GPU branch.
"""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from ctypes import c_double, c_uint64
from functools import partial
from typing import Any

import torch

from tracereplay.model.base import words
from tracereplay.worker.emulation.device import EmulatedGpu, runtime

_CPU = torch.device("cpu")
# These launch no kernel, and so work as they are.
_LEFT_ALONE = words(
    "empty empty_strided resize_ set_ record_stream is_set_to is_pinned _pin_memory "
    "_efficientzerotensor _chunk_cat split_with_sizes_copy _flatten_dense_tensors"
)
# These have no CUDA kernel of their own, but choose one of NVIDIA's libraries by the device.
_TAKEN_WHOLE = words(
    "copy_ convolution _convolution batch_norm grid_sampler affine_grid_generator rms_norm "
    "scaled_dot_product_attention softmax.int log_softmax.int lstm_cell gru_cell "
    "lstm.input gru.input rnn_tanh.input rnn_relu.input lstm.data gru.data"
)
_PRODUCTS = words("mm addmm bmm baddbmm")
_SLOW_IN_HALF = _PRODUCTS | words("convolution _convolution")
_ON_ONE_DEVICE = _SLOW_IN_HALF | words("cat batch_norm native_layer_norm native_group_norm")
# The host needs these ones' results, so it waits for their stream.
_WAITING = words("_local_scalar_dense equal nonzero masked_select")
# Every other operator launches a kernel, and so meets the error of an earlier refused launch.
_COPIES = words("copy_ _local_scalar_dense zero_")
_FILLS = words("zero_ fill_")
_HALVES = (torch.float16, torch.bfloat16)
_ONLY_ON_THE_CPU = re.compile(r"not (yet )?(implemented|supported)|\bCPU\b|(?i:mkl|onednn)")


class Operators:
    """Made once by the fork server. Each worker then gives it its GPU."""

    gpu: EmulatedGpu

    def __init__(self) -> None:
        self._library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
        native = {
            name.removeprefix("aten::")
            for name in torch._C._dispatch_get_all_op_names()
            if name.startswith("aten::")
            and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA")
        }
        with warnings.catch_warnings(action="ignore"):
            for full_name in native | _TAKEN_WHOLE:
                name, _, overload = full_name.partition(".")
                operator = getattr(getattr(torch.ops.aten, name), overload or "default")
                if name not in _LEFT_ALONE and (not operator.is_view or full_name in _TAKEN_WHOLE):
                    kernel = partial(self._run, name, operator)
                    self._library.impl(operator, kernel, "CUDA", allow_override=True)  # type: ignore[no-untyped-call]
        # Both would reach for a GPU compiler or library; neither changes a result.
        torch._C._set_graph_executor_optimize(False)
        vars(torch)["_use_cudnn_rnn_flatten_weight"] = lambda: False

    def _run(self, name: str, operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
        started = runtime().emulator_now()
        if runtime().emulator_status():
            torch.cuda.synchronize()  # raises a kernel's fault
        if name not in _COPIES and (refusal := runtime().cudaGetLastError()):
            raise RuntimeError(f"CUDA error: {torch.cuda.CudaError(refusal)}")
        if runtime().emulator_is_skipping() and name in _FILLS:
            return arguments[0]
        runtime().emulator_before_host_reads()
        names = (each.name for each in operator._schema.arguments)
        given = dict(zip(names, arguments, strict=False)) | keywords
        call = _Call(self.gpu, name, operator, given)
        try:
            with _cuda_random_stream(operator, given.get("generator")):
                result = call.make()
        except Exception as error:
            is_gap = isinstance(error, NotImplementedError) or _ONLY_ON_THE_CPU.search(str(error))
            # Only what the operator itself raises would be raised on a GPU too.
            if is_gap or not (call.is_in_operator or "CUDA" in str(error)):
                self.gpu.abstain(f"PyTorch cannot run its {name} on the CPU")
            raise
        if name in _WAITING or (name == "copy_" and given["self"].is_cpu):
            torch.cuda.current_stream().synchronize()
        runtime().emulator_spend(c_double(runtime().emulator_now() - started))
        return result


class _Call:
    def __init__(self, gpu: EmulatedGpu, name: str, operator: Any, given: dict[str, Any]) -> None:
        self._gpu, self._name, self._operator, self._given = gpu, name, operator, given
        self._originals: dict[int, torch.Tensor] = {}
        self._tensors: list[torch.Tensor] = []
        self.is_in_operator = False

    def make(self) -> Any:
        schema = self._operator._schema.arguments
        values = {name: _mapped(self._to_cpu, value) for name, value in self._given.items()}
        self._check_as_cuda_would()
        outs = [each.name for each in schema if each.is_out]
        for name in outs:  # It may be resized, which a view of the GPU's memory cannot be.
            values[name] = _mapped(self._detached, values[name])
        if not torch._C._should_allow_numbers_as_tensors(self._name):
            for each in schema:
                if isinstance(values.get(each.name), int | float) and str(each.type) == "Tensor":
                    values[each.name] = torch.tensor(values[each.name])
        dtypes = {tensor.dtype for tensor in self._tensors}
        if self._name in _SLOW_IN_HALF and not outs and len(dtypes) == 1 and dtypes <= {*_HALVES}:
            wide = {name: _mapped(_as_float, value) for name, value in values.items()}
            return self._to_gpu(self._invoke(wide).to(*dtypes))
        result = self._invoke(values)
        for name in outs:
            _mapped(self._write_back, values[name])
        return _mapped(self._to_gpu, result)

    def _invoke(self, values: dict[str, Any]) -> Any:
        schema = self._operator._schema.arguments
        named = {each.name for each in schema if each.kwarg_only}
        positional = [value for name, value in values.items() if name not in named]
        self.is_in_operator = True
        result = self._operator(*positional, **{n: v for n, v in values.items() if n in named})
        self.is_in_operator = False
        return result

    def _check_as_cuda_would(self) -> None:
        is_strict = self._name in _ON_ONE_DEVICE or torch.Tag.pointwise in self._operator.tags
        if is_strict and any(each.is_cpu and each.dim() and each.numel() for each in self._tensors):
            self.is_in_operator = True
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                "cuda:0 and cpu!"
            )
        is_float = self._name in _PRODUCTS and self._tensors[0].dtype is torch.float32
        if is_float and torch.backends.cuda.matmul.fp32_precision == "tf32":
            self._gpu.abstain("it lets cuBLAS multiply in TF32")

    def _to_cpu(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return _CPU
        if isinstance(value, torch.Generator):
            return None
        if not isinstance(value, torch.Tensor):
            return value
        self._tensors.append(value)
        view = host_view(self._gpu, value) if value.is_cuda else value
        self._originals[id(view)] = value
        return view

    def _detached(self, view: torch.Tensor) -> torch.Tensor:
        copy = view.clone()
        self._originals[id(copy)] = self._originals.pop(id(view))
        return copy

    def _write_back(self, copy: torch.Tensor) -> None:
        target = self._originals[id(copy)].resize_(copy.shape)
        (host_view(self._gpu, target) if target.is_cuda else target).copy_(copy)

    def _to_gpu(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in self._originals:
            return self._originals[id(value)]
        tensor = torch.empty_like(value, device="cuda")
        host_view(self._gpu, tensor).copy_(value)
        return tensor


def host_view(gpu: EmulatedGpu, tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor over the same bytes."""
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    storage = tensor.untyped_storage()
    address = runtime().emulator_host_address(c_uint64(storage.data_ptr()))
    if not address:
        gpu.abstain("it has a CUDA tensor over memory that is not the GPU's")
    on_host = torch._C._construct_storage_from_data_pointer(address, _CPU, storage.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    view.set_(on_host, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


@contextlib.contextmanager
def _cuda_random_stream(operator: Any, generator: torch.Generator | None) -> Iterator[None]:
    """As on a GPU, its numbers follow the CUDA generator, and leave the CPU's alone."""
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        yield
        return
    generator = generator or torch.cuda.default_generators[0]
    offset, cpu_state = generator.get_offset(), torch.get_rng_state()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)) % 2**32)
    seeded = torch.get_rng_state()
    try:
        yield
        if not torch.equal(seeded, torch.get_rng_state()):
            generator.set_offset(offset + 4)
    finally:
        torch.set_rng_state(cpu_state)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def _as_float(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) else value
