"""Makes the `load_inline` calls that a submission keeps for later, where later never comes.

Without a GPU or a reference, `forward` is not run, and a build inside it or the constructor would
go unchecked. So the call is made here, after the statements that lead up to it.
"""

import ast
from collections.abc import Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from tracereplay.source.reach import Function, is_extension_load
from tracereplay.worker.no_gpu import GpuNeeded

_MUTATORS = {"append", "extend", "insert", "update"}


def build_ahead(code: str, module: ModuleType, model: object) -> None:
    tree = ast.parse(code)
    for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
        for call in (
            node
            for node in ast.walk(function)
            if isinstance(node, ast.Call) and is_extension_load(node)
        ):
            unknown = {
                argument.arg
                for argument in ast.walk(function.args)
                if isinstance(argument, ast.arg)
            }
            statements = [
                *_leading_up_to(call, function.body),
                ast.copy_location(ast.Expr(call), call),
            ]
            known = (
                {"self": model} if model is not None and function.name in vars(type(model)) else {}
            )
            _run(statements, unknown - set(known), vars(module) | known)


def _leading_up_to(call: ast.Call, block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        if call not in ast.walk(statement):
            yield statement
            continue
        for item in statement.items if isinstance(statement, ast.With) else ():
            # Entered but never left, so that a temporary folder is still there for the call.
            entered = ast.parse("__entered__.enter_context(None)", mode="eval").body
            assert isinstance(entered, ast.Call)
            entered.args = [item.context_expr]
            step = (
                ast.Assign([item.optional_vars], entered)
                if item.optional_vars
                else ast.Expr(entered)
            )
            yield ast.fix_missing_locations(ast.copy_location(step, statement))
        for field in ("body", "orelse"):
            inner = getattr(statement, field, [])
            if any(call in ast.walk(each) for each in inner):
                yield from _leading_up_to(call, inner)
        return


def _run(statements: list[ast.stmt], unknown: set[str], namespace: dict[str, Any]) -> None:
    """Run each statement whose inputs are known. What a skipped one touches becomes unknown."""
    with ExitStack() as namespace["__entered__"]:
        for statement in statements:
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            if any(
                name.id in unknown and isinstance(name.ctx, ast.Load) for name in names
            ) or not _succeeds(statement, namespace):
                unknown |= _changed_by(statement)


def _changed_by(statement: ast.stmt) -> set[str]:
    changed = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            changed.add(node.id)
        elif (
            isinstance(node, ast.Attribute)
            and isinstance(node.value, ast.Name)
            and node.attr in _MUTATORS
        ):
            changed.add(node.value.id)
    return changed


def _succeeds(statement: ast.stmt, namespace: dict[str, Any]) -> bool:
    try:
        exec(compile(ast.Module([statement], []), namespace["__file__"], "exec"), namespace)
    except (Exception, GpuNeeded):  # noqa: BLE001 - out of its function, it may fail in any way
        return False
    return True
