"""`build.*`: what the compilers, the linker and the loader refused."""

import re

from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Finding
from tracereplay.model.evidence import Build, BuildError
from tracereplay.rules.scene import Scene, blocked, replayed
from tracereplay.source.locate import line_matching, locate

_UNDECLARED = re.compile(
    r"'([\w:]+)' (?:was not declared in this scope|is not a member of|has not been declared)"
)
_DEFINED_TWICE = re.compile(r"redefinition of|multiple definition of")
_MANGLED_KERNEL = re.compile(r"function '_Z(?:N\d+\w+?)?L?(\d+)(\w+)'")
_LINK_ERROR = re.compile(
    r"undefined (symbol|reference)|multiple definition|Unresolved extern|cannot find -l"
)


def failed_builds(scene: Scene) -> list[Finding]:
    return [_finding(build, scene.code) for build in scene.evidence.builds if not build.ok]


def _finding(build: Build, code: str) -> Finding:
    if build.obstacle:
        return blocked(build.obstacle, build.line)
    assert build.error
    category, message, line = explain(build.error, code)
    return replayed(category, message, line or build.line)


def explain(error: BuildError, code: str) -> tuple[Category, str, int | None]:
    """The category, message and line of a build error, replayed or recorded."""
    line = locate(error.excerpt, code) if error.excerpt else None
    if error.in_binding:
        return Category.BINDING_ERROR, *_explain_binding(error, code, line)
    if error.step in ("link", "load") or _LINK_ERROR.search(error.message):
        name = re.search(r"(\w+)(?:<.*>)?\(", error.message)
        return (
            Category.LINK_ERROR,
            error.message,
            line_matching(code, rf"\b{name[1]}\s*\(") if name else None,
        )
    if kernel := _MANGLED_KERNEL.search(error.message):
        line = line_matching(code, rf"\b{kernel[2][: int(kernel[1][:4])]}\s*\(")
    return Category.COMPILE_ERROR, error.message, line


def _explain_binding(error: BuildError, code: str, line: int | None) -> tuple[str, int | None]:
    functions_line = line_matching(code, r"\bfunctions\s*=")
    block_line = line_matching(code, r"\bPYBIND11_MODULE\b")
    if "module export function" in error.message:
        return (
            (
                "the extension defines no Python module: give `functions`, or write a "
                "PYBIND11_MODULE block"
            ),
            None,
        )
    if _DEFINED_TWICE.search(error.message):
        return (
            "the module is defined twice: `functions` adds a PYBIND11_MODULE block of its own",
            block_line,
        )
    # Torch writes the block for `functions`, so its lines are nowhere in the submission.
    is_generated = (
        error.excerpt and "wrap_pybind_function" in error.excerpt.lines[error.excerpt.index]
    )
    line = functions_line if is_generated or not block_line else line or block_line
    if undeclared := _UNDECLARED.search(error.message):
        return (
            (
                f"{undeclared[1]} is bound to Python, but not declared before the binding in "
                "cpp_sources"
            ),
            line,
        )
    return f"a function cannot be bound to Python: {error.message}", line
