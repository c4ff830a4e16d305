"""PopcornBench's HTML report pages."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from tracereplay.ingest.document import Document, UnreadableError
from tracereplay.ingest.header import parse_header
from tracereplay.ingest.popcorn import Page, read_call, trace_of, with_tools
from tracereplay.model.trace import ToolResult, Trace, Turn

_PAGE_PART = re.compile(r"""class=["']?(turn-head|tldr)\b""")


def recognises(document: Document) -> bool:
    return document.text.lstrip().startswith("<") and bool(_PAGE_PART.search(document.text))


def read(document: Document) -> Iterator[Trace]:
    html = LexborHTMLParser(document.text)
    page = Page(
        title=_text(html.css_first(".site-title")),
        outcome=_text(html.css_first(".tldr .outcome-badge")) or None,
        problem=_text(html.css_first(".tldr .outcome-badge + span")) or None,
        facts={
            _text(cell.css_first(".l")): _text(cell.css_first(".v"))
            for cell in html.css(".tldr-cell")
        },
    )
    text = document.text.rstrip().lower()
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
    yield trace_of(page, document.source, document.stem)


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
