"""Restores indentation that a copy collapsed to one space.

Such a copy still shows which lines were indented and which open a block, but not where a block
ends. Every nesting that makes sense is searched. If only one does, it is what the agent sent;
otherwise the likeliest is a guess.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from tracereplay.source.habits import Habits, fitted_weights
from tracereplay.source.lines import COMPOUND, CONTINUES, JUMPS, Line, Nesting, describe, first_word
from tracereplay.source.scanner import Statement, masked_lines, statements

_INDENT = "    "
_BEAM_WIDTH = 64
_MOST_STATEMENTS = 2000
_METHOD = re.compile(r"(async )?def \w+ ?\( ?(self|cls)\b")


@dataclass(frozen=True)
class Restoration:
    code: str
    certain: bool


@dataclass(frozen=True)
class _Path:
    """The best way found to a nesting, and whether it is the only way."""

    cost: float
    depth: int
    before: "_Path | None"
    unique: bool

    def depths(self) -> list[int]:
        found = []
        step: _Path | None = self
        while step:
            found.append(step.depth)
            step = step.before
        return found[::-1]


def is_collapsed(code: str) -> bool:
    """Whether blocks nest in the code, yet no statement is indented by more than one space."""
    if re.search(r"^(  |\t| \t)", code, re.MULTILINE) and re.search(
        r"^(  |\t| \t)\s*[^\s\\]", "\n".join(masked_lines(code)), re.MULTILINE
    ):
        return False
    raw = code.split("\n")
    found = list(statements(code))
    unindented_bodies = [
        raw[opener.first].startswith(" ") or not raw[body.first].startswith(" ")
        for opener, body in pairwise(found)
        if opener.text.endswith(":") and first_word(opener.text) in COMPOUND
    ]
    if not any(raw[statement.first].startswith(" ") for statement in found):
        return len(unindented_bodies) > 1
    return any(unindented_bodies)


def restore(code: str) -> Restoration | None:
    """None where no nesting fits, or there is too much to search."""
    raw = code.split("\n")
    found = list(statements(code))
    if len(found) > _MOST_STATEMENTS:
        return None
    lines = describe(found, raw)
    best = Search(lines, Habits(lines, fitted_weights()).cost).best()
    if best is None:
        return None
    depths, certain = best
    masked = masked_lines(code)
    starts = [0, *(statement.last + 1 for statement in found)]
    for statement, depth, start in zip(found, depths, starts, strict=False):
        _indent(raw, masked, statement, depth, start)
    return Restoration("\n".join(raw), certain)


def _indent(
    raw: list[str], masked: list[str], statement: Statement, depth: int, start: int
) -> None:
    """Indent a statement with the comments above it, and leave the inside of strings alone."""
    for index in range(start, statement.last + 1):
        continued = index > statement.first
        in_string = continued and masked[index - 1].endswith("\\")
        if raw[index].startswith(" ") and raw[index].strip() and not in_string:
            hanging = continued and raw[index].lstrip()[0] not in ")]}"
            raw[index] = _INDENT * (depth + hanging) + raw[index].lstrip(" ")


class Search:
    def __init__(self, lines: list[Line], cost: Callable[[int, Nesting, int], float]) -> None:
        self._lines = lines
        self._cost = cost

    def best(self) -> tuple[list[int], bool] | None:
        """Each statement's depth in the cheapest nesting, and whether it is the only one."""
        paths: dict[Nesting, _Path | None] = {(): None}
        pruned = False
        for index in range(len(self._lines)):
            reached: dict[Nesting, _Path] = {}
            for nesting, before in paths.items():
                for depth, cost in self._choices(index, nesting):
                    total = cost + (before.cost if before else 0)
                    step = _Path(total, depth, before, before is None or before.unique)
                    after = nesting[:depth] + ((index,) if self._lines[index].opens else ())
                    if rival := reached.get(after):
                        better = min(rival, step, key=lambda path: path.cost)
                        step = _Path(better.cost, better.depth, better.before, unique=False)
                    reached[after] = step
            pruned |= len(reached) > _BEAM_WIDTH
            paths = dict(sorted(reached.items(), key=lambda item: item[1].cost)[:_BEAM_WIDTH])
        ends = [
            path for nesting, path in paths.items() if path and not self._leaves_try(nesting, 0)
        ]
        if not ends:
            return None
        return ends[0].depths(), ends[0].unique and len(ends) == 1 and not pruned

    def _choices(self, index: int, nesting: Nesting) -> Iterator[tuple[int, float]]:
        line = self._lines[index]
        previous = self._lines[index - 1] if index else None
        if previous and (previous.opens or previous.word == "@"):
            if line.indented == bool(nesting):
                yield len(nesting), 0
            return
        for depth in range(1, len(nesting) + 1) if line.indented else [0]:
            if self._is_possible(index, nesting, depth):
                yield depth, self._cost(index, nesting, depth)

    def _leaves_try(self, nesting: Nesting, depth: int) -> bool:
        return any(self._lines[opener].word == "try" for opener in nesting[depth:])

    def _is_possible(self, index: int, nesting: Nesting, depth: int) -> bool:
        line = self._lines[index]
        previous = self._lines[index - 1] if index else None
        if line.word in CONTINUES:
            if depth == len(nesting):
                # Only a one-line `if x: y` can be continued without closing a block.
                return previous is not None and previous.word in CONTINUES[line.word]
            continues = self._lines[nesting[depth]].word in CONTINUES[line.word]
            return continues and not self._leaves_try(nesting, depth + 1)
        if self._leaves_try(nesting, depth):
            return False
        if previous and previous.word in JUMPS and depth == len(nesting) and depth:
            return False
        return self._fits_scope(index, [self._lines[opener].word for opener in nesting[:depth]])

    def _fits_scope(self, index: int, blocks: list[str]) -> bool:
        line = self._lines[index]
        while line.word == "@" and index + 1 < len(self._lines):
            is_static = line.text.startswith(("@staticmethod", "@classmethod"))
            if is_static:
                return blocks[-1:] == ["class"]
            index += 1
            line = self._lines[index]
        scopes = [at for at, word in enumerate(blocks) if word in ("def", "class")]
        in_function = bool(scopes) and blocks[scopes[-1]] == "def"
        if line.word == "def":
            is_method = _METHOD.match(line.text) and "class" in blocks
            return not is_method or blocks[-1] == "class"
        if line.word in ("break", "continue"):
            return bool({"for", "while"} & set(blocks[scopes[-1] if scopes else 0 :]))
        if line.word in ("return", "yield", "nonlocal") or re.search(r"\bself\b", line.text):
            return in_function or "lambda" in line.text
        return True
