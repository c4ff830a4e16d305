"""What a submission's text says about its kernels and its model."""

import ast
import sys
from dataclasses import dataclass
from functools import lru_cache

from tracereplay.model.base import words
from tracereplay.source.locate import line_matching
from tracereplay.source.native import NativeFacts, inspect_native
from tracereplay.source.reach import (
    CallGraph,
    Function,
    is_extension_load,
    last_name,
    mentioned_name,
)
from tracereplay.source.scanner import parse

# Through these, a kernel can come from somewhere that the text does not show.
_DYNAMIC_MODULES = words("ctypes subprocess importlib base64 zlib marshal pickle codecs runpy")
_DYNAMIC_NAMES = words(
    "exec __import__ globals vars system popen read read_text load_library _compile_kernel "
    "jiterator _create_jit_fn _create_multi_output_jit_fn"
)
_MOST_CALLERS = 4
_KNOWN_MODULES = {"torch", "numpy", "triton", "einops", *sys.stdlib_module_names} - _DYNAMIC_MODULES


@dataclass(frozen=True)
class Kernel:
    name: str
    line: int | None


@dataclass(frozen=True)
class LoadSite:
    """A call of `load_inline` or `load`."""

    lines: range
    in_try: bool
    """Itself, or likely by way of its caller."""


@dataclass(frozen=True)
class Facts:
    kernels: tuple[Kernel, ...]
    has_triton_kernel: bool
    calls_gpu_library: bool
    imports: frozenset[str]
    load_sites: tuple[LoadSite, ...]
    opaque: bool
    """The text may not show all of its kernels, or all the ways to them."""
    may_define_model: bool
    classes: tuple[str, ...]
    forward_line: int | None
    call_line: int | None
    """Where a path from `forward` calls into a kernel, if there is one."""
    guard_line: int | None
    """A condition that can keep that call from being made."""
    unreachable: bool
    """No code at all leads to a kernel."""

    @property
    def has_kernel(self) -> bool:
        return bool(self.kernels) or self.calls_gpu_library


@lru_cache(maxsize=256)
def inspect(code: str) -> Facts:
    """The code must parse."""
    tree = parse(code)
    nodes = list(ast.walk(tree))
    native = inspect_native(tree)
    triton = _triton_kernels(nodes)
    imports = _imports(nodes)
    is_dynamic = any(map(_is_dynamic, nodes))
    loads = [node for node in nodes if isinstance(node, ast.Call) and is_extension_load(node)]
    graph = CallGraph(tree)
    from_forward = graph.from_forward()
    call = _call_into_kernel(from_forward, native, set(triton))
    from_files = any(last_name(load) == "load" for load in loads) and not native.kernels
    opaque = is_dynamic or from_files or native.opaque or not imports <= _KNOWN_MODULES
    cuda = [Kernel(name, line_matching(code, rf"\b{name}\s*[(<]")) for name in native.kernels]
    return Facts(
        kernels=(*cuda, *(Kernel(name, line) for name, line in triton.items())),
        has_triton_kernel=bool(triton),
        calls_gpu_library=native.does_gpu_work and not native.kernels,
        imports=imports,
        load_sites=tuple(_load_site(load, nodes, from_forward) for load in loads),
        opaque=opaque,
        may_define_model=is_dynamic or any(map(_binds_model, nodes)),
        classes=tuple(node.name for node in tree.body if isinstance(node, ast.ClassDef)),
        forward_line=_forward_line(tree),
        call_line=call,
        guard_line=_guard_line(from_forward, call) if call else None,
        unreachable=not (
            opaque or call or _mentions_kernel(graph.from_anywhere(), native, set(triton))
        ),
    )


def _imports(nodes: list[ast.AST]) -> frozenset[str]:
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)]
    return frozenset(name.partition(".")[0] for name in names)


def _is_dynamic(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return node.name in _DYNAMIC_NAMES or (
            node.asname is not None and node.name in ("load", "load_inline", "jit")
        )
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        computes_name = len(node.args) > 1 and not isinstance(node.args[1], ast.Constant)
        return node.func.id == "eval" or (node.func.id == "getattr" and computes_name)
    return isinstance(node, ast.Name | ast.Attribute) and last_name(node) in _DYNAMIC_NAMES


def _binds_model(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef | Function):
        return node.name == "ModelNew"
    if isinstance(node, ast.alias):
        return (node.asname or node.name) in ("ModelNew", "*")
    if isinstance(node, ast.Constant):
        return node.value == "ModelNew"
    return isinstance(node, ast.Name) and node.id == "ModelNew" and isinstance(node.ctx, ast.Store)


def _triton_kernels(nodes: list[ast.AST]) -> dict[str, int]:
    """`torch.jit.script` ends in another name, so any `jit` is a kernel compiler's."""
    kernels = {
        node.name: node.lineno
        for node in nodes
        if isinstance(node, Function) and "jit" in map(last_name, node.decorator_list)
    }
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) in ("jit", "JITFunction"):
            kernels |= {arg.id: node.lineno for arg in node.args[:1] if isinstance(arg, ast.Name)}
    return kernels


def _mentions_kernel(
    reached: list[ast.AST], native: NativeFacts, triton: set[str]
) -> list[ast.AST]:
    # Binding a __global__ function and calling it from Python never builds, but it is a path.
    names = {*native.entries, *native.kernels, *triton}
    return [node for node in reached if mentioned_name(node) in names]


def _call_into_kernel(reached: list[ast.AST], native: NativeFacts, triton: set[str]) -> int | None:
    calls = _mentions_kernel(reached, native, triton)
    # Calling the extension by a name that it does not have is still an attempt to use the kernel.
    uses_other_function = any(mentioned_name(node) in native.functions for node in reached)
    if not calls and native.does_gpu_work and not uses_other_function:
        calls = list(filter(is_extension_load, reached))
    return min((node.lineno for node in calls if isinstance(node, ast.expr)), default=None)


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _guard_line(reached: list[ast.AST], call: int, callers: int = _MOST_CALLERS) -> int | None:
    """The nearest `if` that encloses the call or returns before it, here or in a caller."""
    functions = [node for node in reached if isinstance(node, Function) and _spans(node, call)]
    guards = [
        node.lineno
        for function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.If | ast.IfExp) and node.lineno <= call
        if _spans(node, call) or any(isinstance(inner, ast.Return) for inner in ast.walk(node))
    ]
    names = {function.name for function in functions} - {"forward"}
    uses = [n.lineno for n in reached if isinstance(n, ast.expr) and mentioned_name(n) in names]
    if guards or not (uses and callers):
        return max(guards, default=None)
    return _guard_line(reached, min(uses), callers - 1)


def _load_site(load: ast.Call, nodes: list[ast.AST], from_forward: list[ast.AST]) -> LoadSite:
    tries = [node for node in nodes if isinstance(node, ast.Try) and node.handlers]
    is_enclosed = any(_spans(statement, load.lineno) for node in tries for statement in node.body)
    forward_has_try = load in from_forward and any(node in from_forward for node in tries)
    lines = range(load.lineno, (load.end_lineno or load.lineno) + 1)
    return LoadSite(lines=lines, in_try=is_enclosed or forward_has_try)


def _forward_line(tree: ast.Module) -> int | None:
    for model in ast.walk(tree):
        if isinstance(model, ast.ClassDef) and model.name == "ModelNew":
            forwards = (
                m.lineno for m in model.body if isinstance(m, Function) and m.name == "forward"
            )
            return next(forwards, model.lineno)
    return None
