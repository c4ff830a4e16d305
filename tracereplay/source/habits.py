"""How unusual a nesting is, by the habits of people who write Python.

Each clue has a weight in `habits.json`, which `python -m benchmarks.indentation` fits.
"""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from tracereplay.source.clues import Clues, Move, Part
from tracereplay.source.lines import CONTINUES, Line, Nesting


@cache
def fitted_weights() -> Mapping[str, float]:
    weights: dict[str, float] = json.loads((files(__package__) / "habits.json").read_bytes())
    return weights


class Habits:
    def __init__(self, lines: list[Line], weights: Mapping[str, float]) -> None:
        self._lines = lines
        # Many nestings share a block, and each asks the same of it.
        self._clues = cache(Clues(lines).of)
        self._weigh = cache(lambda part: sum(weights.get(clue, 0) for clue in self._clues(part)))

    def cost(self, index: int, nesting: Nesting, depth: int) -> float:
        """The cost of closing the blocks beyond `depth` here and of staying in the others."""
        return sum(map(self._weigh, self._parts(index, nesting, depth)))

    def clues(self, index: int, nesting: Nesting, depth: int) -> list[str]:
        return [clue for part in self._parts(index, nesting, depth) for clue in self._clues(part)]

    def _parts(self, index: int, nesting: Nesting, depth: int) -> Iterator[Part]:
        kept, closed = nesting[:depth], nesting[depth:]
        if self._lines[index].word in CONTINUES:
            yield Move.CONTINUE, index, closed[0] if closed else index - 1
            yield from ((Move.SKIP, index, opener) for opener in closed[1:])
            return
        yield from ((Move.CLOSE, index, opener) for opener in closed)
        yield from ((Move.STAY, index, opener) for opener in kept[-1:])
        yield from ((Move.LINGER, index, opener) for opener in kept[:-1])
        yield (Move.FOLLOW_BLOCK, index, closed[0]) if closed else (Move.FOLLOW, index, index - 1)
        if closed:
            yield Move.LEAVE, index, index - 1
