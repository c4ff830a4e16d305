"""Finds the code in a model's reply. Here the fences are the envelope, and no fault."""

import ast
import re
from collections.abc import Iterator

from tracereplay.source.scanner import masked_lines, parse

_MODEL = "class ModelNew"
_OPENER = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)[ \t]*+[\w+#.-]*+(?:[ :]\w+=[^`]{0,200})?[ \t]*$")
_MOST_FENCES_IN_STRINGS = 20


def code_in(message: str) -> str | None:
    message = message.replace("\r\n", "\n")
    answer = message.rpartition("</think>")[2]
    text = answer if _MODEL in answer else message
    blocks = list(_blocks(text.split("\n")))
    last = next((at for at in reversed(range(len(blocks))) if _MODEL in blocks[at]), None)
    if last is not None:
        return _with_its_needs(blocks[last], blocks[:last])
    if not blocks:
        return text if _MODEL in text else None
    return max((block for block in blocks if "torch" in block), key=len, default=None)


def _blocks(lines: list[str]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if not (opener := _OPENER.search(line)):
            continue
        end = _closing_line(lines, at, opener[1])
        margin = re.compile(rf" {{0,{len(line) - len(line.lstrip(' '))}}}")
        body = lines[at:end]
        if end < len(lines):
            body.append(lines[end].rstrip().rstrip(opener[1][0]).rstrip())
        if (code := "\n".join(margin.sub("", each, count=1) for each in body)).strip():
            yield code
        at = end + 1


def _closing_line(lines: list[str], start: int, fence: str) -> int:
    """The first that ends in the fence outside a string, or else the very first."""
    in_strings: list[int] = []
    for at in range(start, len(lines)):
        if not lines[at].rstrip().endswith(fence):
            continue
        if masked_lines("\n".join(lines[start : at + 1]))[-1].rstrip().endswith(fence):
            return at
        in_strings.append(at)
        if len(in_strings) > _MOST_FENCES_IN_STRINGS:
            break
    return in_strings[0] if in_strings else len(lines)


def _with_its_needs(code: str, earlier: list[str]) -> str:
    """A reply may give the kernel in one block, and the model that calls it in the next."""
    bound, read = _names(code)
    for block in reversed(earlier):
        if _MODEL in block or not read - bound:
            break
        its_bound, its_read = _names(block)
        if its_bound & (read - bound):
            code, bound, read = f"{block}\n{code}", bound | its_bound, read | its_read
    return code


def _names(code: str) -> tuple[set[str], set[str]]:
    """Those that it binds, and those that it reads."""
    bound, read = set[str](), set[str]()
    try:
        tree = parse(code)
    except SyntaxError:
        return bound, read
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                read.add(name)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
            case ast.Name(id=name) | ast.arg(arg=name):
                bound.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                bound.add(name)
    return bound, read
