"""Loads the Lark grammars."""

from functools import cache
from pathlib import Path
from typing import Literal

from lark import Lark

_PACKAGE = Path(__file__).parent.parent


@cache
def parser(name: str, lexer: Literal["basic", "contextual"]) -> Lark:
    # A wheel holds the grammars inside the package; a checkout, beside it.
    folder = _PACKAGE / "grammars"
    if not folder.is_dir():
        folder = _PACKAGE.parent / "grammars"
    grammar = (folder / f"{name}.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer=lexer)
