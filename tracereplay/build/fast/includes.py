"""Which headers each half of a split source gets."""

import re

from tracereplay.build.fast import DeclinedError
from tracereplay.model.base import words

INCLUDE_LINE = re.compile(r'^[ \t]*#\s*include\s*[<"]([^>"\n]+)[>"].*', re.MULTILINE)

_TORCH = re.compile(r"(torch|ATen|c10|pybind11|THC)/.*\.h|Python\.h")
_DEVICE_ONLY = re.compile(
    r"cooperative_groups(\.h|/\w+\.h)|mma\.h|cub/[\w/]+\.cuh|cuda/(barrier|pipeline|atomic|ptx)"
    r"|cuda_(pipeline|awbarrier)\w*\.h|device_(launch_parameters|functions|atomic_functions)\.h"
)
_HOST_LIBRARY = re.compile(
    r"(cublas\w*|cudnn|cufft|cusparse|cusolver\w+|curand|cuda_profiler_api|omp|nvToolsExt)\.h"
)
_BOTH = re.compile(
    r"(cuda|cuda_runtime(_api)?|cuda_fp8|curand_kernel|cuComplex|math_constants|vector_(types|functions)|driver_types|cudaTypedefs"
    r"|assert|float|inttypes|limits|math|stdbool|stddef|stdint|stdio|stdlib|string|time)\.h"
)
_HALF_HEADERS = words("cuda_fp16.h cuda_bf16.h")
_STANDARD = re.compile(r"[a-z_]+")

# Stock device code sees the standard library through torch. It gets the parts that it names.
_ALWAYS = (
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstdint",
    "cstdio",
    "cstring",
    "limits",
    "type_traits",
)
_ON_DEMAND = {
    "algorithm": r"\bstd::(min|max|clamp|minmax|fill|copy)\b",
    "array": r"\bstd::array\b",
    "tuple": r"\bstd::(tuple|tie|make_tuple|get)\b",
    "utility": r"\bstd::(pair|make_pair|swap|move|forward|\w*index_sequence|integer_sequence)\b",
    "cuda.h": r"\b(CU[a-z_]\w+|CUDA_VERSION|cuuint\d+_t)\b",
    "cuda_fp16.h": r"(?i:half|fp16)|\b__h[a-z]|\bh2?(exp|log|sqrt|rsqrt|rcp|sin|cos|tanh)",
    "cuda_bf16.h": r"bfloat16",
    "c10/macros/Macros.h": r"\b(C10_\w+|CUDA_KERNEL_ASSERT)\b",
    "c10/util/Half.h": r"\bHalf\b",
    "c10/util/BFloat16.h": r"\bBFloat16\b",
    "ATen/core/TensorAccessor.h": r"TensorAccessor",
    "ATen/AccumulateType.h": r"\bacc_type\b",
    "ATen/OpMathType.h": r"\bopmath_type\b",
}
# The torch names that device code may use, which the headers above supply.
DEVICE_SAFE_TORCH = re.compile(
    r"\b(at|c10|torch)\s*::\s*(Half|BFloat16|\w*TensorAccessor\d*|\w+PtrTraits|acc_type|opmath_type)\b"
)
_TORCH_NAMESPACES = (
    "namespace c10 {} namespace at { using namespace c10; } namespace torch { using namespace "
    "at; }\n"
)


def goes_to(header: str) -> tuple[bool, bool]:
    """Whether the host half and the device half keep this #include."""
    if _TORCH.fullmatch(header) or _HOST_LIBRARY.fullmatch(header) or _STANDARD.fullmatch(header):
        return True, False
    if header in _HALF_HEADERS:
        return False, False  # each half gets them if it names their types
    if _DEVICE_ONLY.fullmatch(header):
        return False, True
    if _BOTH.fullmatch(header):
        return True, header != "cuda.h"
    raise DeclinedError(f"it includes {header}")


def for_device(code: str, included: list[str]) -> str:
    wanted = [header for header, pattern in _ON_DEMAND.items() if re.search(pattern, code)]
    if "ATen/AccumulateType.h" in wanted and "ATen/AccumulateType.h" not in included:
        raise DeclinedError("it uses acc_type without including it")
    lines = "".join(f"#include <{header}>\n" for header in (*_ALWAYS, *wanted))
    return lines + _TORCH_NAMESPACES if DEVICE_SAFE_TORCH.search(code) else lines


def for_host(code: str) -> str:
    return "".join(
        f"#include <{header}>\n"
        for header in sorted(_HALF_HEADERS)
        if re.search(_ON_DEMAND[header], code)
    )


def gives_all_of_torch(text: str) -> bool:
    return "torch/extension.h" in INCLUDE_LINE.findall(text)


def check_torch_comes_first(text: str, masked: str) -> None:
    """A precompiled header is read before the source, so nothing may precede torch there."""
    for line, code in zip(text.split("\n"), masked.split("\n"), strict=True):
        header = INCLUDE_LINE.match(line)
        if header and header[1] in (
            "torch/extension.h",
            "torch/types.h",
            "torch/all.h",
            "torch/torch.h",
        ):
            return
        if code.strip() and not header:
            break
    raise DeclinedError("it does not begin by including torch")
