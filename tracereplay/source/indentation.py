"""Restores indentation that a copy collapsed to one space.

Such a copy still shows which lines were indented and which open a block, but not where a block
ends. Every nesting that makes sense is searched. If only one does, it is what the agent sent;
otherwise the likeliest is a guess.
"""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from tracereplay.model.base import words
from tracereplay.source.scanner import Statement, masked_lines, statements

_INDENT = "    "
_BEAM_WIDTH = 64
_COMPOUND = words("class def if elif else for while try except finally with")
_CONTINUES = {
    "elif": {"if", "elif"},
    "else": {"if", "elif", "for", "while", "except"},
    "except": {"try", "except"},
    "finally": {"try", "except", "else"},
}
_JUMPS = {"return", "raise", "break", "continue"}
_NAME = re.compile(r"(?<![\w.])(?:self\.)?[A-Za-z_]\w*")
_ASSIGNMENT = re.compile(r"([\w.,\s()*]+?)(?::[^=]+)?=(?!=)(.*)")
_METHOD = re.compile(r"(async )?def \w+ ?\( ?(self|cls)\b")


@dataclass(frozen=True)
class Restoration:
    code: str
    certain: bool


@dataclass(frozen=True)
class _Line:
    text: str
    word: str
    indented: bool
    opens: bool
    after_blank: bool
    after_comment: bool
    binds: frozenset[str]
    reads: frozenset[str]


@dataclass(frozen=True)
class _Path:
    """The best way found to a nesting, and whether it is the only way."""

    cost: float
    depth: int
    before: "_Path | None"
    unique: bool


Nesting = tuple[int, ...]
"""The lines that opened the enclosing blocks, outermost first."""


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
        if opener.text.endswith(":") and _word(opener.text) in _COMPOUND
    ]
    if not any(raw[statement.first].startswith(" ") for statement in found):
        return len(unindented_bodies) > 1
    return any(unindented_bodies)


def restore(code: str) -> Restoration | None:
    """None where no nesting fits."""
    raw = code.split("\n")
    found = list(statements(code))
    path = _Search(_describe(found, raw)).best()
    if path is None:
        return None
    certain = path.unique
    masked = masked_lines(code)
    starts = [0, *(statement.last + 1 for statement in found[:-1])]
    for statement, start in reversed(list(zip(found, starts, strict=True))):
        assert path
        _indent(raw, masked, statement, path.depth, start)
        path = path.before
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


def _word(text: str) -> str:
    word = re.match(r"@|\w*", text.removeprefix("async "))
    return word[0] if word else ""


def _names(text: str) -> frozenset[str]:
    return frozenset(name for name in _NAME.findall(text) if not keyword.iskeyword(name))


def _describe(found: list[Statement], raw: list[str]) -> list[_Line]:
    lines = []
    previous_last = -1
    for statement in found:
        text, word = statement.text, _word(statement.text)
        binding = re.match(r"for (.*?) in (.*)" if word == "for" else _ASSIGNMENT, text[:500])
        if word in _COMPOUND - {"for"}:
            binding = None
        gap = [line.strip() for line in raw[previous_last + 1 : statement.first]]
        lines.append(
            _Line(
                text=text,
                word=word,
                indented=raw[statement.first].startswith(" "),
                # A header that forgot its colon still opens a block; the parser reports it later.
                opens=text.endswith(":") or (word in _COMPOUND and not _has_inline_body(text)),
                after_blank="" in gap,
                after_comment=any(gap),
                binds=_names(binding[1]) if binding else frozenset(),
                reads=_names(binding[2] if binding else text),
            )
        )
        previous_last = statement.last
    return lines


def _has_inline_body(text: str) -> bool:
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            return True
    return False


class _Search:
    def __init__(self, lines: list[_Line]) -> None:
        self._lines = lines

    def best(self) -> _Path | None:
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
        best = ends[0]
        return _Path(
            best.cost, best.depth, best.before, best.unique and len(ends) == 1 and not pruned
        )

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
        if line.word in _CONTINUES:
            if depth == len(nesting):
                # Only a one-line `if x: y` can be continued without closing a block.
                return previous is not None and previous.word in _CONTINUES[line.word]
            continues = self._lines[nesting[depth]].word in _CONTINUES[line.word]
            return continues and not self._leaves_try(nesting, depth + 1)
        if self._leaves_try(nesting, depth):
            return False
        if previous and previous.word in _JUMPS and depth == len(nesting) and depth:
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

    def _cost(self, index: int, nesting: Nesting, depth: int) -> float:
        """How unusual it is to close the blocks beyond `depth` here and to stay in the others."""
        line = self._lines[index]
        if line.word in _CONTINUES:
            return self._cost_of_continuing(index, nesting, depth)
        closing = sum(self._cost_of_closing(index, opener) for opener in nesting[depth:])
        staying = sum(self._cost_of_staying(index, opener) for opener in nesting[:depth])
        in_class_body = bool(depth) and self._lines[nesting[depth - 1]].word == "class"
        is_member = line.word in ("def", "@", "class") or depth == len(nesting)
        return closing + staying + (8 if in_class_body and not is_member else 0)

    def _cost_of_continuing(self, index: int, nesting: Nesting, depth: int) -> float:
        is_loop_else = depth < len(nesting) and self._lines[nesting[depth]].word in ("for", "while")
        return 0.5 * (len(nesting) - depth) + (6 if is_loop_else else 0)

    def _cost_of_closing(self, index: int, opener: int) -> float:
        line, block = self._lines[index], self._lines[opener]
        if line.word in ("def", "@", "class") or not line.indented:
            return 0
        if block.word == "def":
            return 0 if self._lines[index - 1].word in _JUMPS else 4
        if block.word == "for" and line.reads & block.binds:
            return 5
        cost = 0 if line.after_blank or line.word in _JUMPS else 1
        if block.word in ("if", "for", "while") and line.reads & self._first_bound_in(
            opener, index
        ):
            cost += 3 if block.word == "if" else 2
        return cost

    def _cost_of_staying(self, index: int, opener: int) -> float:
        line, block = self._lines[index], self._lines[opener]
        if block.word in ("class", "def", "try"):
            return 1 if block.word == "def" and line.word in ("def", "@") else 0
        if line.word == "return" and block.word in ("for", "while"):
            return 4
        uses_block = bool(line.reads & (block.binds | self._first_bound_in(opener, index)))
        cost = 0.0 if uses_block else 0.6
        if line.after_blank:
            cost += 0.4 if uses_block else 1.2
        if block.word == "if" and self._has_mended_its_test(opener, index):
            cost += 2
        if block.word == line.word == "if":
            cost += 0.8
        return cost

    def _first_bound_in(self, opener: int, index: int) -> frozenset[str]:
        """Local names that the block's body is the first in its function to bind."""
        start = opener
        while start and self._lines[start].word != "def" and opener - start < 200:
            start -= 1
        earlier = self._lines[start].reads.union(
            *(line.binds for line in self._lines[start:opener])
        )
        inside = frozenset[str]().union(
            *(line.binds for line in self._lines[opener + 1 : index][-200:])
        )
        return frozenset(name for name in inside - earlier if not name.startswith("self."))

    def _has_mended_its_test(self, opener: int, index: int) -> bool:
        """As in `if x is None: x = ...`, after which a block seldom goes on."""
        return bool(self._lines[index - 1].binds & self._lines[opener].reads)
