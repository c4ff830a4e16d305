"""PopcornBench's HTML report pages."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from tracereplay.ingest.calls import read_call, with_tools
from tracereplay.ingest.document import Document, UnreadableError, damaged
from tracereplay.ingest.header import parse_header
from tracereplay.ingest.limits import HTML_DEPTH
from tracereplay.ingest.popcorn import Page, trace_of
from tracereplay.model.base import words
from tracereplay.model.category import Category
from tracereplay.model.trace import ToolResult, Trace, Turn

_PAGE_PART = re.compile(r"""class=["']?(turn-head|tldr)\b""")
_PAGE_START = re.compile(r"<!doctype html>", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-zA-Z][\w-]*)")
_NEED_NO_END = words("br hr img input link meta wbr col p li tr td th option path")


def recognises(document: Document) -> bool:
    return document.text.lstrip().startswith("<") and bool(_PAGE_PART.search(document.text))


def read(document: Document) -> Iterator[Trace]:
    pages = [each for each in _PAGE_START.split(document.text) if _PAGE_PART.search(each)]
    for number, markup in enumerate(pages, 1):
        trace_id = document.stem if len(pages) == 1 else f"{document.stem}#{number}"
        try:
            yield trace_of(_read_page(markup), document.source, trace_id)
        except UnreadableError as error:
            yield damaged(document.source, trace_id, Category.UNREADABLE, str(error))


def _check_depth(markup: str) -> None:
    """The parser's time grows with the square of the depth."""
    open_tags: list[str] = []
    for closes, name in _TAG.findall(markup):
        if closes and name in open_tags:
            while open_tags.pop() != name:
                pass
        elif not closes and name.lower() not in _NEED_NO_END:
            open_tags.append(name)
        if len(open_tags) > HTML_DEPTH:
            raise UnreadableError(f"the page is nested over {HTML_DEPTH} deep, which is the limit")


def _read_page(markup: str) -> Page:
    _check_depth(markup)
    html = LexborHTMLParser(markup)
    page = Page(
        title=_text(html.css_first(".site-title")),
        outcome=_text(html.css_first(".tldr .outcome-badge")) or None,
        problem=_text(html.css_first(".tldr .outcome-badge + span")) or None,
        facts={
            _text(cell.css_first(".l")): _text(cell.css_first(".v"))
            for cell in html.css(".tldr-cell")
        },
    )
    text = markup.lower()
    is_cut = "<html" in text[:1000] and "</html>" not in text
    nodes = html.css("div.turn")
    for node in nodes:
        if turn := _read_turn(node, page.turns[-1].number if page.turns else None):
            page.turns.append(turn)
        elif not (is_cut and node == nodes[-1]):
            raise UnreadableError(f"the page's turn header no. {len(page.turns) + 1} is damaged")
    for section in html.css("details.ref-source"):
        source = section.css_first("pre")
        if source and _text(section.css_first("summary")).startswith("reference"):
            page.reference = source.text()
        elif source and not is_cut:
            page.final_kernel = source.text()
    if is_cut:
        page.cut = f"inside turn {page.turns[-1].number}" if page.turns else "before its first turn"
    return page


def _text(node: LexborNode | None) -> str:
    return node.text().strip() if node else ""


def _read_turn(node: LexborNode, previous: int | None) -> Turn | None:
    head = node.css_first(".turn-head")
    header = parse_header(head.text(separator="\n")) if head else None
    if header is None:
        return None
    turn = header.turn(previous).model_copy(
        update={
            "reasoning": _blocks(node, "reasoning"),
            "message": _blocks(node, "assistant"),
            "feedback": _blocks(node, "feedback"),
        }
    )
    calls = [read_call(_tool(block), _body(block)) for block in node.css(".tool-args")]
    results = [
        ToolResult(
            tool=_tool(block), ok=_text(block.css_first(".role-tag")) == "ok", text=_body(block)
        )
        for block in node.css(".tool-out")
    ]
    return with_tools(turn, calls, results)


def _blocks(turn: LexborNode, kind: str) -> str:
    return "\n".join(map(_body, turn.css(f".block.{kind}")))


def _tool(block: LexborNode) -> str:
    return _text(block.css_first("b"))


def _body(block: LexborNode) -> str:
    """A block's own text, without its label and tool name."""
    return block.text(deep=False).strip("\n")
