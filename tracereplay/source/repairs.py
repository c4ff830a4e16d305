"""Mechanical repairs of code that does not parse: fences, prose and one escaping too many.

Each takes the code and returns the fault that it found with the mended code, or None. Lines are
blanked, not deleted, so that later findings keep the line numbers of the log.
"""

import html
import json
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from tracereplay.model.category import Category
from tracereplay.model.submission import TextFault
from tracereplay.model.wording import shortened
from tracereplay.source.scanner import masked_lines, syntax_error

Parses = Callable[[str], bool]

_FENCE_LINE = re.compile(r"\s*(`{3,}|~{3,})[ \t]*[\w+#.:/-]*\s*")
_GLUED_FENCE = re.compile(r"(?<!`)`{3,}\s*$")
_THINK_END = re.compile(r"</(think|thinking|reasoning|analysis)>", re.IGNORECASE)
_MARKUP_LINE = re.compile(r"</?[A-Za-z|][^<>]*>|\*\*.+\*\*:?$|[-*_]{3,}$|([-*]|\d+\.) +[A-Za-z*`]")
_CODE_START = re.compile(
    r"(import \w|from [\w.]+ import |class \w+ ?[(:]|def \w+ ?\(|@\w|[\w.]+ ?= )"
)
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[nrt"'\\/])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class Repair:
    fault: TextFault
    code: str


def remove_fences(code: str, parses: Parses) -> Repair | None:
    lines, masked = code.split("\n"), masked_lines(code)
    outside = [index for index in range(len(lines)) if not _in_string(masked, index)]
    fences = [index for index in outside if _FENCE_LINE.fullmatch(lines[index])]
    glued = list({i for i, line in enumerate(masked) if _GLUED_FENCE.search(line)} - set(fences))
    if not fences and not glued:
        return None
    first = min(fences + glued)
    if len(fences + glued) > 1:
        message = "markdown fences stand in the code"
    elif "".join(lines[first + 1 :]).strip() and not "".join(lines[:first]).strip():
        message = "the code begins with a markdown fence"
    elif "".join(lines[first + 1 :]).strip():
        message = "a lone markdown fence stands in the code"
    else:
        message = "the code ends in a lone markdown fence"
    for index in fences:
        lines[index] = ""
    for index in glued:
        lines[index] = _GLUED_FENCE.sub("", lines[index])
    original = code.split("\n")
    for start, stop in pairwise(sorted(fences + glued) if "class ModelNew" in code else ()):
        if _is_other_block("\n".join(original[start + 1 : stop]), parses):
            lines[start:stop] = [""] * (stop - start)
    return Repair(_fault(Category.MARKDOWN_FENCE, message, first), "\n".join(lines))


def _is_other_block(block: str, parses: Parses) -> bool:
    """A fenced shell command, or the chat between two blocks, while the model is elsewhere."""
    holds_code = "ModelNew" in block and "class " in block
    is_indented = block.lstrip("\n").startswith((" ", "\t"))
    return (
        not holds_code
        and not is_indented
        and not parses(block)
        and not any(map(_CODE_START.match, block.split("\n")))
    )


def remove_prose(code: str, parses: Parses) -> Repair | None:
    lines = code.split("\n")
    start = _end_of_leading_prose(lines)
    stop = len(lines)
    rest = "\n" * start + "\n".join(lines[start:])
    if not parses(rest):
        stop = _start_of_trailing_prose(rest, parses)
    removed = [i for i in (*range(start), *range(stop, len(lines))) if lines[i].strip()]
    kept = "\n" * start + "\n".join(lines[start:stop]) + "\n" * (len(lines) - stop)
    if not removed or not kept.strip():
        return None
    first = next((index for index in removed if _is_prose(lines[index])), removed[0])
    place = "before" if first < start else "after"
    message = f"text that is not code stands {place} the code: {_quoted(lines[first])}"
    return Repair(_fault(Category.PROSE, message, first), kept)


def _end_of_leading_prose(lines: list[str]) -> int:
    # Thoughts may hold drafts of code, so they end at their tag and nowhere else.
    tags = [
        i for i, line in enumerate(lines) if _THINK_END.search(line) and line.rstrip().endswith(">")
    ]
    has_code_after = tags and any(map(_CODE_START.match, lines[tags[0] + 1 :]))
    after_thoughts = tags[0] + 1 if has_code_after else 0
    end = after_thoughts
    masked = masked_lines("\n".join(lines[after_thoughts:]))
    for offset, line in enumerate(lines[after_thoughts:]):
        if _in_string(masked, offset):
            continue
        if _CODE_START.match(line) and not _is_prose(line):
            return end
        if _is_prose(line) or (end > after_thoughts and masked[offset].strip(' "\\')):
            end = after_thoughts + offset + 1
    return 0


def _start_of_trailing_prose(code: str, parses: Parses) -> int:
    lines, masked = code.split("\n"), masked_lines(code)
    for index, line in enumerate(lines):
        if not line[:1].isspace() and not _in_string(masked, index) and _is_prose(line):
            before, after = "\n".join(lines[:index]), "\n".join(lines[index:])
            is_last = "ModelNew" in before and not re.search(
                r"^class ModelNew", after, re.MULTILINE
            )
            return index if is_last and parses(before) else len(lines)
    return len(lines)


def _is_prose(line: str) -> bool:
    """A sentence or markup, as opposed to a statement with a mistake in it."""
    text = line.strip()
    if not text or text.startswith(("#", '"', "'")):
        return False
    if _MARKUP_LINE.match(text):
        return True
    words = text.split()
    if keyword.iskeyword(words[0].rstrip(":")) or re.search(
        r"[;{=]$|^[\w.\[\], ]+ ?[-+*/]?= ", text
    ):
        return False
    plain = [bool(re.fullmatch(r"[^\W\d_][\w'\u2019-]*[,.:!?]?", word)) for word in words]
    has_phrase = any(all(plain[i : i + 3]) for i in range(len(words) - 2))
    is_short_remark = all(plain) and text[0].isupper() and text[-1] in ".:!"
    return (has_phrase or is_short_remark) and syntax_error(text) is not None


def decode_escapes(code: str, parses: Parses) -> Repair | None:
    decodings = {
        "the code is a JSON value with the real code inside": _unwrap,
        (
            "the code is escaped once too often: its line ends or quotes are written with a "
            "backslash"
        ): _unescape,
        "the code is escaped as HTML": html.unescape,
    }
    for message, decode in decodings.items():
        decoded = decode(code)
        # Code that was all on one line is escaped even if a second fault keeps it from parsing.
        unfolded = "\n" not in code.strip() and decoded.count("\n") > 2 and "ModelNew" in decoded
        if decoded != code and (unfolded or ("\n" in decoded.strip() and parses(decoded))):
            return Repair(_fault(Category.ESCAPED, message, 0), decoded)
    return None


def _unwrap(code: str) -> str:
    try:
        value = json.loads(code, strict=False)
    except (ValueError, RecursionError):
        return code
    inner = value.get("kernel_code") if isinstance(value, dict) else value
    return _whole_characters(inner) if isinstance(inner, str) else code


def _unescape(code: str) -> str:
    def decode(escape: re.Match[str]) -> str:
        body = escape[1]
        return chr(int(body[1:], 16)) if len(body) > 1 else _CONTROLS.get(body, body)

    return _whole_characters(_ESCAPE.sub(decode, code))


def _whole_characters(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _in_string(masked: list[str], index: int) -> bool:
    return index > 0 and masked[index - 1].endswith("\\")


def _quoted(line: str) -> str:
    return repr(shortened(line.strip(), 60))


def _fault(category: Category, message: str, index: int) -> TextFault:
    return TextFault(category=category, message=message, line=index + 1)
