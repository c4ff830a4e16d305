"""Loads source as a module, and describes what it raises."""

import ast
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

from tracereplay.model.base import encodable
from tracereplay.model.evidence import Excerpt, Raised, RaisedKind
from tracereplay.model.wording import shortened
from tracereplay.replay.messages import SUBMISSION_FILE
from tracereplay.source.locate import excerpt_of
from tracereplay.source.reach import last_name

_MESSAGE_CHARACTERS = 600
_ON_HANDLER = "__tracereplay_on_handler__"
# The scratch folder means nothing to a reader, and differs between equal replays.
_SCRATCH = re.compile(r"(?<![\w/.-])(/[\w.-]+)*/tracereplay-\w+/tmp\w+/")
_CUDA_ADVICE = re.compile(
    r"\n(Search for `cuda|CUDA kernel errors might|For debugging consider).*", re.DOTALL
)


class NamedFaultError(Exception):
    """A fault whose kind is known where it is found."""

    def __init__(self, kind: RaisedKind, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.line = kind, line


def load_module(
    path: Path,
    source: str,
    visible: Mapping[str, Any] | None = None,
    on_handler: Callable[[], None] | None = None,
) -> ModuleType:
    """From a real file, because Triton and TorchScript read their functions' source back.

    `on_handler` is called at the start of each of the module's `except` blocks, and for what
    `contextlib.suppress` is given.
    """
    path = path.absolute()
    path.write_text(source, encoding="utf-8")
    module = ModuleType(path.stem)
    vars(module).update(
        {name: value for name, value in (visible or {}).items() if not name.startswith("__")}
    )
    module.__file__ = str(path)
    sys.modules[path.stem] = module
    tree = ast.parse(source, str(path))
    if on_handler:
        setattr(module, _ON_HANDLER, on_handler)
        for block in [node for node in ast.walk(tree) if _suppresses(node)]:
            passing_on = ast.ExceptHandler(None, None, [ast.Raise()])
            watched = ast.Try(block.body, [passing_on], [], [])
            block.body = [ast.fix_missing_locations(ast.copy_location(watched, block))]
        for handler in [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]:
            call = ast.Expr(ast.Call(ast.Name(_ON_HANDLER, ast.Load()), [], []))
            handler.body.insert(0, ast.fix_missing_locations(ast.copy_location(call, handler)))
    exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _suppresses(node: ast.AST) -> TypeGuard[ast.With]:
    items = node.items if isinstance(node, ast.With) else ()
    return any(last_name(item.context_expr) == "suppress" for item in items)


def describe(error: BaseException) -> Raised:
    if isinstance(error, NamedFaultError):
        return Raised(
            type="TypeError", message=encodable(str(error)), line=error.line, kind=error.kind
        )
    frames = traceback.walk_tb(error.__traceback__)
    lines = [
        line for frame, line in frames if Path(frame.f_code.co_filename).name == SUBMISSION_FILE
    ]
    raised = Raised(
        type=type(error).__name__, message=_shortened(str(error)), line=lines[-1] if lines else None
    )
    causes = _chain(error)
    if any(getattr(cause, "from_build", False) for cause in causes):
        return raised.model_copy(update={"kind": "build"})
    compiling = [cause for cause in causes if _is_tritons_compile_error(cause)]
    return _describe_triton(raised, compiling, causes[-1]) if compiling else raised


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def _is_tritons_compile_error(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__ if kind.__module__.startswith("triton")}
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    # An unknown attribute is met while the kernel's cache key is made, before the compiler starts.
    in_compiler = any(
        "/triton/" in code.co_filename and code.co_name in ("compile", "cache_key")
        for code in codes
    )
    return bool(names & {"CompilationError", "PTXASError"}) or in_compiler


def _describe_triton(raised: Raised, errors: list[BaseException], root: BaseException) -> Raised:
    """The innermost error with a place names the line; the root cause says what is wrong."""
    placed = [
        error
        for error in errors
        if getattr(error, "src", None) and hasattr(getattr(error, "node", None), "lineno")
    ]
    excerpt = (
        excerpt_of(vars(placed[-1])["src"], vars(placed[-1])["node"].lineno) if placed else None
    )
    if excerpt is None and isinstance(root, AttributeError) and root.name:
        excerpt = Excerpt(lines=(f".{root.name}",), index=0)
    message = _shortened(str(getattr(root, "error_message", None) or root))
    return raised.model_copy(update={"kind": "triton", "excerpt": excerpt, "message": message})


def _shortened(message: str) -> str:
    text = " ".join(encodable(_SCRATCH.sub("", _CUDA_ADVICE.sub("", message))).split())
    return shortened(text, _MESSAGE_CHARACTERS)
