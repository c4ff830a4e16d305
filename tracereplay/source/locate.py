"""Finds a line of generated source in the submission that generated it.

Sources are joined, formatted and unescaped on their way to the compiler, so no offset holds.
The line is found by its text and its neighbours' instead.
"""

import re
from difflib import SequenceMatcher

from tracereplay.model.evidence import Excerpt

NEIGHBOURS = 8
_LEAST_LIKENESS = 0.6
_LONGEST_COMPARED = 300


def excerpt_of(text: str, line: int) -> Excerpt | None:
    lines = text.split("\n")
    if not 1 <= line <= len(lines):
        return None
    start = max(0, line - 1 - NEIGHBOURS)
    kept = tuple(each[:2000] for each in lines[start : line + NEIGHBOURS])
    return Excerpt(lines=kept, index=line - 1 - start)


def locate(excerpt: Excerpt, code: str) -> int | None:
    lines = [_essence(line) for line in code.split("\n")]
    wanted = [_essence(line) for line in excerpt.lines]
    if not 0 <= excerpt.index < len(wanted):
        return None
    target = wanted[excerpt.index]

    def agreement(at: int) -> float:
        """Nearer neighbours count for more."""
        return sum(
            1 / (1 + abs(offset))
            for offset, text in enumerate(wanted, -excerpt.index)
            if text and 0 <= at + offset < len(lines) and text in lines[at + offset]
        )

    candidates = [at for at, line in enumerate(lines) if target and target in line]
    # Otherwise a value was formatted into the line, and likeness and neighbours must place it.
    candidates = candidates or [
        at for at, line in enumerate(lines) if agreement(at) >= 1 or _is_like(target, line)
    ]
    best = max(candidates, key=lambda at: (agreement(at), lines[at] == target), default=None)
    return None if best is None else best + 1


def line_matching(code: str, pattern: str) -> int | None:
    match = re.search(pattern, code)
    return code.count("\n", 0, match.start()) + 1 if match else None


def _essence(line: str) -> str:
    """Without what a Python literal changes: white space, backslashes and doubled braces."""
    return re.sub(r"([{}%])\1+", r"\1", re.sub(r"[\s\\]+", "", line))


def _is_like(target: str, line: str) -> bool:
    matcher = SequenceMatcher(None, target[:_LONGEST_COMPARED], line[:_LONGEST_COMPARED])
    return (
        bool(target)
        and matcher.quick_ratio() >= _LEAST_LIKENESS
        and matcher.ratio() >= _LEAST_LIKENESS
    )
