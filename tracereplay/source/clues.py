"""What speaks for or against a statement's place in a block. Each clue is a short name."""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import cache

from tracereplay.source.lines import JUMPS, Line

_REACH = 60
"""How many statements are looked at around a block, which keeps the search linear."""
_HEADS = re.compile(r"is None|is not None|^if not|!=|cuda|contiguous|hasattr|isinstance|_grad")


class Move(StrEnum):
    """How a statement stands to another."""

    CLOSE = "close"
    STAY = "stay"
    LINGER = "linger"
    """It stays in a block further out."""
    CONTINUE = "continue"
    """As an `else` does its `if`."""
    SKIP = "skip"
    """As an `else` does a block inside its `if`."""
    FOLLOW = "follow"
    FOLLOW_BLOCK = "follow-block"
    LEAVE = "leave"
    """It stands further out than the statement before it."""


Part = tuple[Move, int, int]
"""A move, the statement that makes it, and the other statement."""


class Clues:
    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._needed = cache(self._read_from)
        self._known_before = cache(self._bound_before)
        self._block = cache(lambda index, opener: tuple(self._about_block(index, opener)))

    def of(self, part: Part) -> tuple[str, ...]:
        move, index, other = part
        line, kind = self._lines[index], self._lines[other].kind
        match move:
            case Move.CLOSE | Move.STAY if line.indented:
                found = self._block(index, other)
                found = (*(f"{kind} {clue}" for clue in found), *found)
            case Move.LINGER:
                found = tuple(f"{kind} {clue}" for clue in self._block(index, other)[:3])
            case Move.CONTINUE:
                found = (f"{kind} by {line.kind}", *self._about_branch(index, other))
            case Move.FOLLOW | Move.FOLLOW_BLOCK | Move.LEAVE:
                found = tuple(_about_pair(self._lines[other], line))
            case _:
                found = ()
        return f"{move} {kind}", *(f"{move} {clue}" for clue in found)

    def _about_block(self, index: int, opener: int) -> Iterator[str]:
        line, previous, block = self._lines[index], self._lines[index - 1], self._lines[opener]
        bound = self._bound_between(opener, index)
        own = self._own(opener, index)
        yield line.gap
        yield f"at {line.kind}"
        yield "reads-own" if line.reads & own else "reads-no-own"
        yield f"after {previous.kind}"
        yield f"size {min((index - opener).bit_length(), 5)} {line.gap}"
        if head := _HEADS.search(block.text):
            yield f"{head[0]} {min(index - opener - 1, 2)}"
        if self._ends_function(index):
            yield f"last {line.kind}"
        yield from _holding(
            own_needed=self._needed(index) & own,
            variable_needed=self._needed(index) & block.binds,
            reads_variable=line.reads & block.binds,
            reads_test=line.reads & block.reads,
            reads_bound=line.reads & bound,
            binds_test=line.binds & block.reads,
            binds_again=line.binds & bound,
            test_just_bound=previous.binds & block.reads,
            test_bound=bound & block.reads,
            like_opener=line.outline == block.outline,
        )
        if block.word in ("elif", "else", "except"):
            yield from self._against_other_branch(index, opener)

    def _against_other_branch(self, index: int, opener: int) -> Iterator[str]:
        """The branches of one statement tend to do the same work."""
        line, previous, its_end = (self._lines[at] for at in (index, index - 1, opener - 1))
        start = self._last(("try", "if", "elif"), opener)
        theirs = self._bound_between(start, opener)
        owed = theirs - self._bound_between(opener, index)
        needed = self._needed(index)
        yield f"longer {max(-1, min(1, (index - opener) - (opener - start)))}"
        if its_end.word == "return":
            yield "both-return" if previous.word in JUMPS else "other-returns"
        yield from _holding(
            binds_owed=line.binds & owed,
            owes=owed & needed,
            has_paid=theirs & needed and not owed & needed,
            ends_alike=previous.outline == its_end.outline,
            ends_in_kind=previous.kind == its_end.kind,
            has_twin=any(line.outline == each.outline for each in self._lines[start:opener]),
        )

    def _about_branch(self, index: int, opener: int) -> Iterator[str]:
        line, block = self._lines[index], self._lines[opener]
        first, its_first = (
            self._lines[min(index + 1, len(self._lines) - 1)],
            self._lines[opener + 1],
        )
        yield from _holding(
            same_test=line.reads & block.reads,
            binds_same=first.binds & self._bound_between(opener, index),
            starts_alike=first.outline == its_first.outline,
            starts_binding_same=first.binds & its_first.binds,
            reads_own=first.reads & self._own(opener, index),
        )

    def _ends_function(self, index: int) -> bool:
        return all(
            line.kind in ("def", "@", "class") or not line.indented
            for line in self._lines[index + 1 : index + 2]
        )

    def _own(self, opener: int, index: int) -> frozenset[str]:
        """Local names that only this block binds, and that could be unbound after it."""
        known = self._known_before(opener) | self._lines[opener].reads
        fresh = self._bound_between(opener, index) - known
        return frozenset(name for name in fresh if not name.startswith("self."))

    def _bound_before(self, opener: int) -> frozenset[str]:
        start = self._last(("def",), opener)
        return self._lines[start].reads | self._bound_between(start, opener)

    def _bound_between(self, opener: int, index: int) -> frozenset[str]:
        body = self._lines[max(opener + 1, index - _REACH) : index]
        return frozenset[str]().union(*(line.binds for line in body))

    def _read_from(self, index: int) -> frozenset[str]:
        """Names that the rest of the function reads before it binds them again."""
        read: set[str] = set()
        bound: set[str] = set()
        for line in self._lines[index : index + _REACH]:
            if line.word in ("def", "class") or not line.indented:
                break
            read |= line.reads - bound
            bound |= line.binds
        return frozenset(read)

    def _last(self, words: tuple[str, ...], before: int) -> int:
        first = max(0, before - _REACH)
        return next(
            (at for at in range(before - 1, first, -1) if self._lines[at].word in words), first
        )


def _about_pair(earlier: Line, line: Line) -> Iterator[str]:
    yield f"{earlier.kind} by {line.kind}"
    yield f"{earlier.kind} {line.gap}"
    yield f"by {line.kind} {line.gap}"
    ties = _holding(
        alike=line.outline == earlier.outline,
        starts_alike=line.text[:8] == earlier.text[:8],
        reads_bound=line.reads & earlier.binds,
        binds_again=line.binds & earlier.binds,
        reads_same=line.reads & earlier.reads,
    )
    yield from (f"{tie} {line.gap}" for tie in ties)


def _holding(**conditions: object) -> Iterator[str]:
    return (name.replace("_", "-") for name, holds in conditions.items() if holds)
