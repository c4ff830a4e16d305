"""Writes a model's output as raw bytes, so that tensors cross processes without pickle."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tracereplay.model.base import encodable
from tracereplay.replay.messages import OUTPUT_FILE, Leaf

_CHUNK_ELEMENTS = 1 << 24
_NATIVE_TO_NUMPY = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128),
}


def write_output(output: Any, folder: Path) -> tuple[Leaf, ...]:
    leaves = []
    with (folder / OUTPUT_FILE).open("wb") as file:
        for path, value in _flatten(output, "output"):
            if not isinstance(value, torch.Tensor):
                label = "None" if value is None else f"a {type(value).__name__}"
                leaves.append(Leaf(path=path, shape=(), dtype=label, stored_as=None))
                continue
            stored_as = _storable(value.dtype)
            flat = value.detach().to_dense().resolve_conj().resolve_neg().reshape(-1)
            for chunk in torch.split(flat, _CHUNK_ELEMENTS):
                file.write(chunk.to("cpu", stored_as).contiguous().numpy().tobytes())
            fields = {
                "path": path,
                "shape": value.shape,
                "dtype": _name(value.dtype),
                "stored_as": _name(stored_as),
                "on_gpu": value.is_cuda,
            }
            leaves.append(Leaf.model_validate(fields))
    return tuple(leaves)


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple | Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _flatten(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _flatten(item, f"{path}[{index}]")
    elif isinstance(value, Mapping):
        for key in sorted(value, key=repr):
            yield from _flatten(value[key], encodable(f"{path}[{key!r}]"))
    elif isinstance(value, bool | int | float | complex | np.number | np.ndarray):
        yield path, torch.as_tensor(value)
    else:
        yield path, value


def _storable(dtype: torch.dtype) -> torch.dtype:
    if dtype in _NATIVE_TO_NUMPY:
        return dtype
    if dtype.is_complex:
        return torch.complex64
    return torch.float32 if dtype.is_floating_point else torch.int64


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
