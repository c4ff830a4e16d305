"""PopcornBench turn logs as text, scraped or copied from a browser."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from lark import Token, Tree

from tracereplay.ingest import markers
from tracereplay.ingest.calls import SEARCH_CANDIDATE, SUBMIT, read_call, with_tools
from tracereplay.ingest.document import Document, UnreadableError
from tracereplay.ingest.grammar import parser
from tracereplay.ingest.header import parse_header
from tracereplay.ingest.popcorn import Page, trace_of
from tracereplay.model.base import words
from tracereplay.model.trace import ToolResult, Trace, Turn

_FIRST_TURN = re.compile(r"^turn \d(?:[\d\s,.]{0,40}(?:s turn|llm latency)|\d* · )", re.MULTILINE)
_PAGE_HEAD = re.compile(
    r"L\d{1,9} · problem \d{1,9} *\n(?:.*\n){0,30}?model\s+.*\s+turns / max *\n"
)
_HEAD_LABELS = ("model", "backend", "turns / max")
_OUTCOMES = words("correct incorrect compile_fail error timeout in_progress skipped unknown")
_REFERENCE_TITLE = re.compile(r"^reference PyTorch source.*\n", re.MULTILINE)
_STATED_LINES = re.compile(r"\(([\d,]+) lines")
_CLOSED = "section closed"


def recognises(document: Document) -> bool:
    return bool(_FIRST_TURN.search(_with_plain_spaces(document.text)))


def read(document: Document) -> Iterator[Trace]:
    pages = [page for text in _split(_with_plain_spaces(document.text)) for page in _read(text)]
    if not pages:
        raise UnreadableError(
            "the file stops inside its first turn header, or the header is damaged"
        )
    for number, page in enumerate(pages, 1):
        trace_id = document.stem if len(pages) == 1 else f"{document.stem}#{number}"
        yield trace_of(page, document.source, trace_id)


def _split(text: str) -> list[str]:
    """At each further page's head, whose reference would else pass for the last page's."""
    starts = [head.start() for head in _PAGE_HEAD.finditer(text)]
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)]) if start < end]


def _read(text: str) -> Iterator[Page]:
    head, *runs = _parse(text).children
    trees = [run for run in runs if isinstance(run, Tree)]
    if not trees and _PAGE_HEAD.match(text) and not _FIRST_TURN.search(text):
        yield replace(_read_head(_text(head)), cut="before its first turn")
    for index, run in enumerate(trees):
        page = _read_head(_text(head) if index == 0 else "")
        _read_run(run, page)
        page.cut = _where_cut(page, mid_line=run is trees[-1] and not text.endswith("\n"))
        yield page


def _with_plain_spaces(text: str) -> str:
    """Browsers and mail programs keep runs of spaces by making them non-breaking.

    A lone one inside a line may be the agent's own, and stays.
    """
    was_converted = "\xa0" in text and re.search("^\xa0|turn\xa0\\d|\xa0·", text, re.MULTILINE)
    return text.replace("\xa0", " ") if was_converted else text


def _parse(text: str) -> Tree[Token]:
    grammar = parser("turn_log", "basic")
    tokens = list(grammar.lex(text if text.endswith("\n") else text + "\n"))
    parse = grammar.parse_interactive()
    for token in markers.sift(tokens):
        parse.feed_token(token)
    tree: Tree[Token] = parse.feed_token(Token("$END", ""))
    return tree


def _text(node: Tree[Token] | Token | None) -> str:
    """The text of a `text` rule, without the line end that the next marker needed."""
    return "".join(map(str, node.children)).removesuffix("\n") if isinstance(node, Tree) else ""


def _section(node: Tree[Token] | Token | None) -> tuple[str, str]:
    """A section's marker and its text."""
    if not isinstance(node, Tree):
        return "", ""
    return str(node.children[0]), _text(node.children[1])


def _labelled(node: Tree[Token] | Token | None, label: str) -> str:
    return "".join(_section(node)).removeprefix(label).strip("\n")


def _read_head(text: str) -> Page:
    head, *reference = _REFERENCE_TITLE.split(text, maxsplit=1)
    page = Page(title=head, reference=reference[0] if reference else None)
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    for line, following in pairwise(lines):
        if line in _HEAD_LABELS:
            page.facts.setdefault(line, following)
        elif line in _OUTCOMES and page.outcome is None:
            page.outcome, page.problem = line, following
    return page


def _read_run(run: Tree[Token], page: Page) -> None:
    for node in run.children:
        assert isinstance(node, Tree)
        if node.data == "turn":
            page.turns.append(_read_turn(node, page.turns[-1].number if page.turns else None))
            continue
        title, text = _section(node)
        if node.data == "closed_turn":
            number = markers.number_of(title)
            page.turns.append(Turn(number=number, final=" FINAL " in title, notes=(_CLOSED,)))
        elif node.data == "reference":
            page.reference = text
        elif (stated := _STATED_LINES.search(title)) and _is_whole(text, stated[1]):
            page.final_kernel = text


def _is_whole(code: str, stated_lines: str) -> bool:
    return code.count("\n") + 1 >= int(stated_lines.replace(",", "")[:9] or 0) > 0


def _read_turn(node: Tree[Token], previous: int | None) -> Turn:
    header_text, unlabelled, reasoning, message, calls, results, feedback = node.children[-7:]
    header = parse_header(str(header_text))
    assert header, "markers.sift lets only headers through that parse"
    assert isinstance(calls, Tree)
    assert isinstance(results, Tree)
    turn = header.turn(previous).model_copy(
        update={
            "reasoning": (_text(unlabelled) + _section(reasoning)[1]).strip("\n"),
            "message": _labelled(message, "assistant"),
            "feedback": _labelled(feedback, "feedback"),
        }
    )
    return with_tools(
        turn,
        [read_call(markers.tool_of(title), text) for title, text in map(_section, calls.children)],
        [
            ToolResult(tool=markers.tool_of(title), ok="(ok)" in title, text=text.strip("\n"))
            for title, text in map(_section, results.children)
        ],
    )


def _where_cut(page: Page, *, mid_line: bool) -> str | None:
    """Text has no closing tag, so a cut shows only in what the last turn lacks."""
    last = page.turns[-1]
    inside = f"inside turn {last.number}"
    if _CLOSED in last.notes:
        return f"at the title of turn {last.number}, whose section was closed while copying"
    answered = [call for call in last.calls if call.result]
    if any(call.tool == SUBMIT for call in answered) or last.unrequested_results or last.feedback:
        return None
    if any(call.result is None and call.tool != SEARCH_CANDIDATE for call in last.calls):
        return inside
    if last.tools_s and not answered:
        return inside
    stated = re.match(r"\d{1,9}", page.facts.get("turns / max", ""))
    if stated and len(page.turns) < int(stated[0]):
        return f"after {len(page.turns)} of its {stated[0]} turns"
    # A head that counts the turns vouches for a last turn that has its results.
    is_vouched_for = last.final or page.final_kernel or (stated and answered)
    is_bare = not (last.reasoning or last.message or last.calls)
    return inside if mid_line and (is_bare or not is_vouched_for) else None
