"""A forgiving scan of Python text, for code that `tokenize` would refuse."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

_PIECE = re.compile(
    r"""
      (?P<comment>\#[^\n]*)
    | (?P<string>
          \"\"\"(?:[^"\\]+|\\[\s\S]?|"(?!""))*+(?:\"\"\"|\Z)
        | '''(?:[^'\\]+|\\[\s\S]?|'(?!''))*+(?:'''|\Z)
        | "(?:[^"\\\n]+|\\[\s\S]?)*+"?
        | '(?:[^'\\\n]+|\\[\s\S]?)*+'?
      )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Statement:
    """A logical line."""

    first: int
    last: int
    """Indexes of its physical lines."""
    text: str
    """Masked, on one line and without indentation."""


def masked_lines(code: str) -> list[str]:
    """The code's lines with comments removed and every string reduced to a pair of quotes.

    A string that spans lines leaves a backslash at each line end that it covers.
    """

    def mask(piece: re.Match[str]) -> str:
        return "" if piece["comment"] else '""' + "\\\n" * piece[0].count("\n")

    return _PIECE.sub(mask, code).split("\n")


def statements(code: str) -> Iterator[Statement]:
    depth, parts = 0, list[str]()
    lines = masked_lines(code)
    for index, line in enumerate(lines):
        parts.append(line.strip().removesuffix("\\"))
        depth = max(0, depth + sum(map(line.count, "([{")) - sum(map(line.count, ")]}")))
        if index + 1 == len(lines) or not (depth or line.rstrip("\r").endswith("\\")):
            if text := " ".join(parts).strip():
                yield Statement(index + 1 - len(parts), index, text)
            parts = []


def parse(code: str) -> ast.Module:
    """As Python would before running it: some errors only show when the tree is compiled."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(code)
            compile(tree, "<submission>", "exec", dont_inherit=True)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "the code is nested too deeply") from error
    return tree


def syntax_error(code: str) -> SyntaxError | None:
    try:
        parse(code)
    except SyntaxError as error:
        return error
    return None
