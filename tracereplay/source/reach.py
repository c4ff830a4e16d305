"""Which of a module's code a set of names can lead to.

Names are matched without regard to scope or object. That finds paths that do not exist, but misses
none that does, so the absence of a path is proof.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracereplay.model.base import words

Function = ast.FunctionDef | ast.AsyncFunctionDef

_LOADERS = {"load_inline", "load"}
_OTHER_LOADERS = {"torch", "tl", "json", "pickle", "np", "numpy", "jit", "yaml", "hub"}
_INERT_DECORATORS = words(
    "jit autotune heuristics staticmethod classmethod property no_grad inference_mode script "
    "lru_cache cache"
)


def last_name(node: ast.AST) -> str | None:
    """The `c` of `a.b.c` or `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def is_extension_load(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or last_name(node.func) not in _LOADERS:
        return False
    owner = last_name(node.func.value) if isinstance(node.func, ast.Attribute) else None
    return owner not in _OTHER_LOADERS and len(node.args) + len(node.keywords) > 1


def mentioned_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) and node.value.isidentifier() else None
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        return last_name(node)
    return None


class CallGraph:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        for node in ast.walk(tree):
            for name, definition in _defined_by(node):
                self._definitions[name].append(definition)

    def from_forward(self) -> list[ast.AST]:
        """Every node that a call of the model can lead to."""
        return self._closure(self._definitions["forward"] + self._definitions["__call__"])

    def from_anywhere(self) -> list[ast.AST]:
        """Also what loading and constructing run, and what decorators may have registered."""
        functions = [node for node in ast.walk(self._tree) if isinstance(node, Function)]
        implicit = [
            function
            for function in functions
            if function.name in ("forward", "backward", "to", "_apply", "cuda")
            or function.name.startswith("__")
            or not {last_name(decorator) for decorator in function.decorator_list}
            <= _INERT_DECORATORS
        ]
        return self._closure(
            [*(s for s in self._tree.body if not isinstance(s, Function)), *implicit]
        )

    def _closure(self, roots: Iterable[ast.AST]) -> list[ast.AST]:
        reached: dict[ast.AST, None] = {}
        followed: set[str] = set()
        waiting = list(roots)
        while waiting:
            node = waiting.pop()
            if node in reached:
                continue
            reached[node] = None
            name = mentioned_name(node)
            if name and name not in followed:
                followed.add(name)
                waiting += self._definitions.get(name, ())
            # A loader's arguments name the bound functions without calling them.
            if not is_extension_load(node):
                waiting += (c for c in ast.iter_child_nodes(node) if not isinstance(c, Function))
        return list(reached)


def _defined_by(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, Function):
        yield node.name, node
    elif (
        isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value
    ):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        for part in (part for target in targets for part in ast.walk(target)):
            if (name := last_name(part)) and name != "self":
                yield name, node.value
