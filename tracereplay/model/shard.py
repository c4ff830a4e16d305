"""One of several parts of a run, each of which can be diagnosed on another machine."""

import re
from typing import Self

from tracereplay.model.base import Frozen, UsageError


class Shard(Frozen):
    """Of the traces in the order read, number `index` and every `count`th after it."""

    index: int
    count: int
    logs: str = ""
    """A hash of all the traces, by which the shards of one run know each other."""

    @classmethod
    def parse(cls, text: str) -> Self:
        numbers = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
        if numbers is None or not 1 <= int(numbers[1]) <= int(numbers[2]):
            raise UsageError(f"--shard {text}: expected I/N with I from 1 to N, such as 2/4")
        return cls(index=int(numbers[1]), count=int(numbers[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"
