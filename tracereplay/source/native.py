"""Facts about the C++ and CUDA in a submission's strings."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracereplay.source import cpp

_INTERPOLATED = "INTERPOLATED"
_LOOKS_NATIVE = re.compile(r"__global__|<<<|#include|\)\s*\{|\w::\w|;\s*\n")
_KERNEL = re.compile(r"__global__\b([^;{]{0,400})")
# An extension that drives a GPU library itself does its own work, even with no kernel in sight.
_GPU_WORK = re.compile(
    r"<<<|<<\s+<|\bcu(da)?(Graph)?Launch\w*|\bgpu_kernel\w*|\b(thrust|cutlass|cute)::|\bcub::Device"
    r"|\b(cublas|cudnn|cufft|cusparse|cusolver|curandGenerate|nppi)[A-Z_]\w*\s*\(|\bcudnn_frontend\b"
    r"|\bCUDA_tensor_apply\d"
)
_BINDING_BLOCK = re.compile(r"\b(PYBIND11_MODULE|TORCH_LIBRARY\w*|PyMethodDef)\b")
_LOCAL_INCLUDE = re.compile(r'#\s*include\s*(?:"(?!ATen/|c10/|torch/|cuda)|<[^>\n]*\.cu>)')


@dataclass
class NativeFacts:
    kernels: list[str] = field(default_factory=list)
    does_gpu_work: bool = False
    """Something launches a kernel or calls a GPU library."""
    functions: set[str] = field(default_factory=set)
    entries: set[str] = field(default_factory=set)
    """The names by which Python could reach that work."""
    opaque: bool = False
    """Part of the source is assembled at run time or lies elsewhere."""


def inspect_native(tree: ast.Module) -> NativeFacts:
    facts = NativeFacts()
    items: list[tuple[cpp.Item, str]] = []
    for text in filter(_LOOKS_NATIVE.search, _strings(tree)):
        masked = cpp.mask(text)
        facts.does_gpu_work |= bool(_GPU_WORK.search(masked))
        facts.opaque |= bool(_LOCAL_INCLUDE.search(text))
        facts.kernels += [_kernel_name(head) for head in _KERNEL.findall(masked)]
        try:
            items += [(item, text[item.start : item.end]) for item in cpp.items(masked)]
        except cpp.UnbalancedError:
            facts.opaque = True
    try:
        _find_entries(items, facts)
    except cpp.UnbalancedError:
        facts.opaque = True
    facts.kernels = list(dict.fromkeys(facts.kernels))
    return facts


def _kernel_name(head: str) -> str:
    try:
        head = cpp.without_attributes(head)
    except cpp.UnbalancedError:
        return "a kernel"
    name = re.search(r"(?<!\w)(\w+)\s*[(<]", head)
    return name[1] if name else "a kernel"


def _find_entries(items: list[tuple[cpp.Item, str]], facts: NativeFacts) -> None:
    facts.functions = {item.function_name for item, _ in items if item.function_name}
    waiting = items
    while working := [
        (item, text)
        for item, text in waiting
        if _GPU_WORK.search(item.text) or item.words & facts.entries
    ]:
        waiting = [pair for pair in waiting if not any(pair[0] is item for item, _ in working)]
        for item, text in working:
            if _BINDING_BLOCK.search(item.text):
                facts.entries.update(re.findall(r'"(?:\w+::)?(\w+)', text))
            elif item.function_name:
                facts.entries.add(item.function_name)
            else:
                facts.entries.update(cpp.IDENTIFIER.findall(item.head)[:8])
    facts.opaque |= any(_INTERPOLATED in name or "##" in name for name in facts.entries)


def _strings(tree: ast.Module) -> Iterator[str]:
    """String literals that are used as values; docstrings and f-strings' pieces are not."""
    passed_over: set[ast.AST] = set()
    for node in ast.walk(tree):
        if node in passed_over:
            continue
        if isinstance(node, ast.Expr):
            passed_over.add(node.value)
        elif isinstance(node, ast.JoinedStr):
            passed_over.update(node.values)
            yield "".join(
                str(part.value) if isinstance(part, ast.Constant) else _INTERPOLATED
                for part in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
