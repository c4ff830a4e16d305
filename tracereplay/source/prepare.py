"""Takes logged code as far towards loadable Python as restoration and repairs can."""

import ast
import re
from functools import lru_cache
from typing import Literal

from tracereplay.model.category import Category
from tracereplay.model.submission import Submission, TextFault
from tracereplay.source import indentation
from tracereplay.source.repairs import decode_escapes, remove_fences, remove_prose
from tracereplay.source.scanner import masked_lines, parse, syntax_error

_MOST_REPAIRS = 5
_FOREIGN = {
    "a diff": re.compile(
        r"\A\s*(diff --git |--- \S.*\n\+\+\+ |@@ .*@@|\*\*\* Begin Patch|<{7} SEARCH)"
    ),
    "a file's path": re.compile(r"\A\s*[\w~./\\:-]+\.(py|cu|cpp|txt)\s*\Z"),
}
_CUDA_LINE = re.compile(
    r"\s*(extern \"\" |static |inline )*(__global__|__device__|template ?<|using namespace"
    r"|(torch|at)::\w+ \w+ ?\()"
)
_PYTHON_LINE = re.compile(r"^\s*(import \w|from \S+ import|class \w+.*:|def \w+ ?\()", re.MULTILINE)
_LATER_DEFINITION = re.compile(r"^\s*(class \w+.*:|def \w+ ?\()", re.MULTILINE)

Indentation = Literal["intact", "restored", "guessed", "lost"]


@lru_cache(maxsize=256)
def prepare(logged: str) -> Submission:
    # Python itself takes any of the three line ends, and a byte-order mark at the start of a file.
    code = re.sub(r"\r\n?", "\n", logged).removeprefix("\ufeff")
    repairs: list[TextFault] = []
    while not _is_program(code) and len(repairs) < _MOST_REPAIRS:
        attempts = (mend(code, _parses) for mend in (decode_escapes, remove_fences, remove_prose))
        repair = next(filter(None, attempts), None)
        if repair is None:
            break
        repairs.append(repair.fault)
        code = repair.code
    code, state = _restored(code)
    return Submission(
        code=code, indentation=state, repairs=tuple(repairs), fault=_fault(code, state)
    )


@lru_cache(maxsize=16)
def _restored(code: str) -> tuple[str, Indentation]:
    if syntax_error(code) is None or not indentation.is_collapsed(code):
        return code, "intact"
    restoration = indentation.restore(code)
    if restoration is None:
        return code, "lost"
    return restoration.code, "restored" if restoration.certain else "guessed"


def _parses(code: str) -> bool:
    return syntax_error(_restored(code)[0]) is None


def _is_program(code: str) -> bool:
    """Escaped code can parse by accident, as one comment, one string or one dictionary."""
    try:
        body = parse(_restored(code)[0]).body
    except SyntaxError:
        return False
    return not all(isinstance(statement, ast.Expr) for statement in body)


def _fault(code: str, state: Indentation) -> TextFault | None:
    if _is_program(code):
        return None
    masked = masked_lines(code)
    if not "".join(masked).strip():
        what = "holds only comments" if code.strip() else "is empty"
        return TextFault(category=Category.EMPTY, message=f"the code {what}")
    if foreign := _foreign_language(code, masked):
        return foreign
    error = syntax_error(code)
    if error is None:
        return None
    if state == "lost":
        message = "the log lost the code's indentation, and no nesting was found that fits"
        return TextFault(category=Category.INDENTATION_LOST, message=message, line=error.lineno)
    return _explain(error, code, masked)


def _foreign_language(code: str, masked: list[str]) -> TextFault | None:
    for what, pattern in _FOREIGN.items():
        if pattern.search(code):
            return TextFault(category=Category.NOT_PYTHON, message=f"the code is {what}", line=1)
    if _PYTHON_LINE.search("\n".join(masked)):
        return None
    cuda = next((index for index, line in enumerate(masked) if _CUDA_LINE.match(line)), None)
    if cuda is not None or re.search(r"^#include\s*[<\"]", code, re.MULTILINE):
        message = "the code is raw CUDA or C++, with no Python around it"
        return TextFault(category=Category.NOT_PYTHON, message=message, line=(cuda or 0) + 1)
    if syntax_error(code) and not re.search(r"[=(]", "".join(masked)):
        return TextFault(category=Category.PROSE, message="there is text, but no code", line=1)
    return None


def _explain(error: SyntaxError, code: str, masked: list[str]) -> TextFault:
    line = error.lineno
    lines = code.rstrip().split("\n")
    at = min(line or 1, len(lines)) - 1
    if masked[at].lstrip().startswith("```"):
        message = "a markdown fence runs into the code on the same line"
        return TextFault(category=Category.MARKDOWN_FENCE, message=message, line=line)
    if _CUDA_LINE.match(masked[at]) and not any('""\\' in earlier for earlier in masked[:at]):
        message = "raw CUDA stands among the Python, outside any string"
        return TextFault(category=Category.NOT_PYTHON, message=message, line=line)
    if where := _stops_inside(error, lines, at):
        return TextFault(category=Category.INCOMPLETE, message=f"the code stops {where}", line=line)
    return TextFault(category=Category.SYNTAX_ERROR, message=error.msg, line=line)


def _stops_inside(error: SyntaxError, lines: list[str], at: int) -> str | None:
    """What the code's end leaves open. One left open further up is a typing mistake instead."""
    rest = "\n".join(lines[at + 1 :])
    if "unterminated triple-quoted" in error.msg and "class ModelNew" not in rest:
        return f"inside the string that opens on line {at + 1}"
    if "was never closed" in error.msg and not _LATER_DEFINITION.search(rest):
        closes_later = bool(re.search(r"^\s*return\b", rest, re.MULTILINE))
        return None if closes_later else f"inside the bracket that opens on line {at + 1}"
    if rest.strip():
        return None
    if "unterminated" in error.msg:
        return "inside a string"
    if "expected an indented block" in error.msg and lines[-1].rstrip().endswith(":"):
        return "before the body of its last block"
    return "in the middle of a statement" if "unexpected EOF" in error.msg else None
