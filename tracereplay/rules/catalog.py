"""What each category means. `tracereplay categories` and docs/categories.md are made from this."""

import tomllib
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from tracereplay.model.base import Frozen, UsageError
from tracereplay.model.category import Category


class Entry(Frozen):
    meaning: str
    example: str
    fix: str
    not_this: str | None = None
    """A look-alike that does not get the category."""


@cache
def catalog() -> dict[Category, Entry]:
    families = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        category: Entry(**families[category.family][category.partition(".")[2]])
        for category in Category
    }


def select(name: str) -> list[Category]:
    """A category by its full or short name, or all of a family."""
    chosen = [category for category in Category if name == category or name in category.split(".")]
    if not chosen:
        close = get_close_matches(name, [category.value for category in Category], n=1)
        hint = f"did you mean {close[0]}?" if close else "`tracereplay categories` lists them"
        raise UsageError(f"there is no category {name!r}; {hint}")
    return chosen
