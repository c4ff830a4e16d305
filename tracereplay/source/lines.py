"""What can be told of each statement without knowing how it is nested."""

import keyword
import re
from dataclasses import dataclass

from tracereplay.model.base import words
from tracereplay.source.scanner import Statement

COMPOUND = words("class def if elif else for while try except finally with")
JUMPS = {"return", "raise", "break", "continue"}
CONTINUES = {
    "elif": {"if", "elif"},
    "else": {"if", "elif", "for", "while", "except"},
    "except": {"try", "except"},
    "finally": {"try", "except", "else"},
}
_KINDS = {word: word for word in COMPOUND | JUMPS | words("@ pass import print assert global")} | {
    "from": "import",
    "while": "for",
    "break": "continue",
}
_NAME = re.compile(r"(?<![\w.])(?:self\.)?[A-Za-z_]\w*")
_ATTRIBUTE = re.compile(r"(?<![\w.])(?:self\.|(?!self\.))\w+(?:\.\w+)+")
_ASSIGNMENT = re.compile(r"([\w.,\s()*]+?)(?::[^=]+)?=(?!=)(.*)")

Nesting = tuple[int, ...]
"""The lines that opened the enclosing blocks, outermost first."""


@dataclass(frozen=True)
class Line:
    text: str
    word: str
    indented: bool
    opens: bool
    kind: str
    """Its keyword, or what it does: `set`, `call` and so on."""
    outline: str
    """With its variables and numbers blanked out."""
    gap: str
    """What stands above it: `blank`, `comment` or `tight`."""
    binds: frozenset[str]
    reads: frozenset[str]


def first_word(text: str) -> str:
    word = re.match(r"@|\w*", text.removeprefix("async "))
    return word[0] if word else ""


def _names(text: str) -> frozenset[str]:
    return frozenset(name for name in _NAME.findall(text) if not keyword.iskeyword(name))


def describe(found: list[Statement], raw: list[str]) -> list[Line]:
    lines = []
    previous_last = -1
    for statement in found:
        text, word = statement.text, first_word(statement.text)
        binding = re.match(r"for (.*?) in (.*)" if word == "for" else _ASSIGNMENT, text[:500])
        if word in COMPOUND - {"for"}:
            binding = None
        gap = [line.strip() for line in raw[previous_last + 1 : statement.first]]
        lines.append(
            Line(
                text=text,
                word=word,
                indented=raw[statement.first].startswith(" "),
                # A header that forgot its colon still opens a block; the parser reports it later.
                opens=text.endswith(":") or (word in COMPOUND and not _has_inline_body(text)),
                kind=_KINDS.get(word) or _kind_of_simple(text, binds=bool(binding)),
                outline=re.sub(r"\b\w+\b(?!\()", "_", text[:200]),
                gap="blank" if "" in gap else "comment" if gap else "tight",
                binds=_names(_ATTRIBUTE.sub("", binding[1])) if binding else frozenset(),
                reads=_names(binding[2] if binding else text),
            )
        )
        previous_last = statement.last
    return lines


def _kind_of_simple(text: str, *, binds: bool) -> str:
    if binds:
        return "set-attribute" if text.startswith("self.") else "set"
    if text.startswith('""'):
        return "string"
    return "update" if "=" in text.partition("(")[0] else "call"


def _has_inline_body(text: str) -> bool:
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            return True
    return False
