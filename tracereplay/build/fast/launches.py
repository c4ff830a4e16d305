"""Rewrites `kernel<<<configuration>>>(arguments)` for g++, and checks what nvcc would have."""

import re

from tracereplay.build.fast import DeclinedError
from tracereplay.source import cpp

_QUALIFIED_NAME = re.compile(r"(?:::\s*)?(?:\w+\s*::\s*)*(\w+)\s*\Z")
_GAP = r"(?:\s|\\\n)*"
_OPENING = re.compile(rf"{_GAP}([(<])")
_LONGEST_NAME = 300


def rewrite(text: str, kernels: set[str]) -> str:
    """Line ends stay where they are in number, so later lines keep theirs."""
    masked = cpp.mask(text)
    launchable = kernels | _aliases(masked, kernels)
    _check_never_called(masked, launchable)
    pieces, done = [], 0
    for launch in re.finditer("<<<", masked):
        start, name = _callee(masked, launch.start())
        if name not in launchable or start < done:
            raise DeclinedError(f"it launches {name}, which is not known to be a kernel")
        configuration_end = _end_of_configuration(masked, launch.end())
        bracket = _OPENING.match(masked, configuration_end + len(">>>"))
        if bracket is None or bracket[1] != "(":
            raise DeclinedError("a launch has no arguments")
        end = cpp.closing(masked, bracket.start(1))
        configuration = text[launch.end() : configuration_end]
        call = text[start : launch.start()] + text[configuration_end + len(">>>") : end]
        pieces += [
            text[done:start],
            f"(__cudaPushCallConfiguration({configuration}) ? (void)0 : {call})",
        ]
        done = end
    return "".join([*pieces, text[done:]])


def _aliases(masked: str, kernels: set[str]) -> set[str]:
    """As in `auto kernel = add<float>;`."""
    assignments = re.findall(r"\bauto\s*\*?\s*(\w+)\s*=\s*&?\s*(?:\w+::)*(\w+)\s*[<;]", masked)
    return {alias for alias, target in assignments if target in kernels}


def _check_never_called(masked: str, kernels: set[str]) -> None:
    """g++ would take a kernel called like a function, which nvcc refuses."""
    for word in cpp.IDENTIFIER.finditer(masked):
        if word[0] not in kernels or masked[
            max(0, word.start() - 40) : word.start()
        ].rstrip().endswith((".", "->")):
            continue
        bracket = _OPENING.match(masked, word.end())
        if bracket and bracket[1] == "<" and not masked.startswith("<<<", bracket.start(1)):
            bracket = _OPENING.match(masked, cpp.closing(masked, bracket.start(1)))
        is_declaration = re.search(
            r"\bvoid\s*\Z", masked[max(0, word.start() - _LONGEST_NAME) : word.start()]
        )
        if bracket and bracket[1] == "(" and not is_declaration:
            raise DeclinedError(f"the kernel {word[0]} is called without <<<>>>")


def _callee(masked: str, end: int) -> tuple[int, str]:
    before = masked[:end].rstrip(" \t\n\\")
    if before.endswith(">"):
        depth = 0
        for index in reversed(range(len(before))):
            depth += (before[index] == ">") - (before[index] == "<")
            if not depth or before[index] in ";{}":
                before = before[:index]
                break
    name = _QUALIFIED_NAME.search(before, max(0, len(before) - _LONGEST_NAME))
    if name is None:
        raise DeclinedError("a launch names no kernel")
    return name.start(), name[1]


def _end_of_configuration(masked: str, start: int) -> int:
    depth = 0
    for mark in re.compile(r">>>(?!>)|[();]").finditer(masked, start):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == ">>>" and not depth:
            return mark.start()
        if mark[0] == ";":
            break
    raise DeclinedError("a launch's configuration does not end")
