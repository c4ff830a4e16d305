"""Splits C++ and CUDA text into its top-level items, without preprocessing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

_NOT_CODE = re.compile(
    r"""
      (?P<comment>//(?:[^\n\\]|\\[\s\S])*+ | /\*[\s\S]*?(?:\*/|\Z))
    | \b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\([\s\S]*?(?:\)(?P=tag)"|\Z)
    | "(?:[^"\\\n]|\\[\s\S])*+"
    | (?<![0-9a-fA-F])'(?:[^'\\\n]|\\.){1,8}'
    """,
    re.VERBOSE,
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:[^\n\\]|\\[\s\S]?)*+", re.MULTILINE)
_STRUCTURE = re.compile(rf"{DIRECTIVE.pattern}|[{{}}();]", re.MULTILINE)
_SCOPE_HEAD = re.compile(r'\s*((inline\s+)?namespace(\s+[\w:]+)?|extern\s*" *")\s*')
_ATTRIBUTE = re.compile(
    r"\b(__launch_bounds__|__attribute__|__align__|alignas|__cluster_dims__|__maxnreg__|decltype"
    r"|C10_LAUNCH_BOUNDS_\d)\s*\("
)
_TEMPLATE = re.compile(r"\s*template\s*<")
IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_CLOSERS = {"(": ")", "<": ">", "{": "}", "[": "]"}


class UnbalancedError(ValueError):
    """Brackets do not pair up, so the text's structure cannot be told."""


@dataclass(frozen=True)
class Item:
    kind: Literal["directive", "open", "close", "function", "declaration"]
    """`open` and `close` are the two ends of a namespace or an `extern "C"` block."""
    start: int
    end: int
    text: str
    """Masked."""
    head: str
    """The text up to the body's opening brace."""

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(IDENTIFIER.findall(self.text))

    @cached_property
    def function_name(self) -> str | None:
        """For a function's definition or prototype."""
        return _function_name(self.head) if self.kind in ("function", "declaration") else None


def mask(text: str) -> str:
    """Blank out comments and the inside of literals, keeping every offset and line."""

    def blank(piece: re.Match[str]) -> str:
        spaces = blanked(piece[0])
        return spaces if piece["comment"] else f'"{spaces[1:-1]}"'

    return _NOT_CODE.sub(blank, text)


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def items(masked: str) -> Iterator[Item]:
    start, body, depth, scopes = 0, -1, 0, 0
    for mark in _STRUCTURE.finditer(masked):
        token, kind = mark[0], None
        if token.lstrip().startswith("#"):
            kind = None if masked[start : mark.start()].strip() else "directive"
        elif token == "{" and not depth and _SCOPE_HEAD.fullmatch(masked, start, mark.start()):
            kind, scopes = "open", scopes + 1
        elif token == "}" and not depth:
            kind, scopes = "close", scopes - 1
        elif token == ";":
            kind = None if depth else "declaration"
        else:
            body = mark.start() if token == "{" and not depth and body < 0 else body
            depth += 1 if token in "{(" else -1
            if token == "}" and not depth and _function_name(masked[start:body]):
                kind = "function"
        if depth < 0 or scopes < 0:
            raise UnbalancedError
        if kind:
            text = masked[start : mark.end()]
            head = masked[start:body] if body >= 0 else text
            yield Item(kind, start, mark.end(), text, head)  # type: ignore[arg-type]
            start, body = mark.end(), -1
    if depth or scopes:
        raise UnbalancedError
    if masked[start:].strip():
        yield Item("declaration", start, len(masked), masked[start:], masked[start:])


def closing(text: str, opening: int) -> int:
    """The offset just past the bracket that closes the one at `opening`."""
    opener, depth, index = text[opening], 0, opening
    while index < len(text):
        character = text[index]
        if opener == "<" and character == "(":
            index = closing(text, index)
            continue
        depth += (character == opener) - (character == _CLOSERS[opener])
        index += 1
        if not depth:
            return index
    raise UnbalancedError


def without_attributes(head: str) -> str:
    """Blank out the template header and the attributes, whose brackets are not a function's."""
    while template := _TEMPLATE.match(head):
        end = closing(head, template.end() - 1)
        head = blanked(head[:end]) + head[end:]
    while attribute := _ATTRIBUTE.search(head):
        end = closing(head, attribute.end() - 1)
        head = head[: attribute.start()] + blanked(head[attribute.start() : end]) + head[end:]
    return head


def _function_name(head: str) -> str | None:
    before, bracket, _ = without_attributes(head).partition("(")
    if operator := re.search(r"\boperator\b.*", before, re.DOTALL):
        return "".join(operator[0].split())
    if not bracket or "=" in before or re.match(r"\s*(typedef|using|static_assert)\b", before):
        return None
    name = re.search(
        r"(?<!\w)(\w+)\s*(<[^;{}]*>)?\s*$", re.sub(r"<[^<>]*>(?=\s*[\w&*:])", " ", before)
    )
    return name[1] if name else None
