"""Tells a turn log's real markers from the same words quoted in reasoning, code or results.

It stands between the lexer and the parser, and turns each marker that is out of place into TEXT.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lark import Token

from tracereplay.ingest.header import Header, parse_header

_TAILS = ("FINAL_KERNEL", "REFERENCE")
# Prose says "feedback from" and "assistants"; a glued label runs straight into a new sentence.
_WORD_IN_PROSE = re.compile(r"(assistant|feedback)(s?[\s.,:;'_-]|s\b)")


@dataclass
class _Stretch:
    """The tokens from one header up to the next."""

    header: Header | None
    tokens: list[Token] = field(default_factory=list)
    summary: Token | None = None
    begins_run: bool = False
    has_result: bool = False


def sift(tokens: list[Token]) -> Iterator[Token]:
    head, *turns = _split_turns(tokens)
    yield from map(_as_text, head.tokens)
    for index, turn in enumerate(turns):
        if turn.begins_run and index:
            yield Token("RUN_BREAK", "")
        if turn.summary:
            yield turn.summary
        opener, *body = turn.tokens
        if turn.header is None:
            yield opener.update(type="CLOSED_SUMMARY")
        else:
            yield opener
        is_last = index + 1 == len(turns) or turns[index + 1].begins_run
        yield from _sift_body(body, is_open=turn.header is not None, is_last=is_last)


def tool_of(marker: str) -> str:
    """The tool that a CALL or RESULT marker names."""
    words = marker.split()
    return words[2] if len(words) > 2 else words[0].removeprefix("call")


def number_of(summary: str) -> int:
    return int(summary.split()[1][:9])


def _as_text(token: Token) -> Token:
    return token if token.type == "TEXT" else token.update(type="TEXT")


def _split_turns(tokens: list[Token]) -> list[_Stretch]:
    headers = {
        index: header
        for index, token in enumerate(tokens)
        if token.type == "HEADER" and (header := parse_header(token))
    }
    last_offer = {header.readings[0][0]: index for index, header in headers.items()}
    stretches = [_Stretch(None)]
    number: int | None = None
    for index, token in enumerate(tokens):
        current = stretches[-1]
        if header := headers.get(index):
            begins_run = number is None or (_has_ended(current) and header.can_be(0))
            offered = header.number_after(None if begins_run else number)
            if begins_run or _follows(offered, number, current, index, last_offer):
                number = offered
                has_summary = index and tokens[index - 1].type == "SUMMARY"
                is_its_own = has_summary and _opens(tokens[index - 1], header)
                summary = current.tokens.pop() if is_its_own else None
                stretches.append(_Stretch(header, [token], summary, begins_run))
                continue
        elif token.type == "SUMMARY" and not _opens(token, headers.get(index + 1)):
            offered = number_of(token)
            if number is None or _follows(offered, number, current, index, last_offer):
                stretches.append(_Stretch(None, [token], begins_run=number is None))
                number = offered
                continue
        current.tokens.append(token)
        # A bare title is too easily quoted to count.
        current.has_result |= token.type == "RESULT" and token.count("\n") > 1
    return stretches


def _opens(summary: Token, header: Header | None) -> bool:
    """Whether a summary is followed by its own turn, and so does not stand for a closed one."""
    return header is not None and header.can_be(number_of(summary))


def _has_ended(turn: _Stretch) -> bool:
    return bool(
        turn.header and turn.header.final and (turn.has_result or not turn.header.ran_tools)
    )


def _follows(
    offered: int, previous: int | None, current: _Stretch, index: int, last_offer: dict[int, int]
) -> bool:
    """Whether a header that offers this number begins the next turn, rather than being quoted."""
    if previous is None or offered <= previous:
        return False
    awaits_result = bool(current.header and current.header.ran_tools and not current.has_result)
    if current.header and current.header.final and awaits_result:
        return False
    next_comes_later = last_offer.get(previous + 1, -1) > index
    if offered == previous + 1:
        return not (awaits_result and next_comes_later)
    return not next_comes_later


def _sift_body(body: list[Token], *, is_open: bool, is_last: bool) -> Iterator[Token]:
    real: set[int] = set()
    end = len(body)
    if is_open:
        tools = _tool_markers(body)
        real.update(tools, _labels(body, tools))
    if is_last:
        after = max((i for i in real if body[i].type in ("CALL", "RESULT")), default=-1)
        tails = {body[i].type: i for i in reversed(range(after + 1, end)) if body[i].type in _TAILS}
        end = min(tails.values(), default=end)
        real = {index for index in real if index < end} | set(tails.values())
    for index, token in enumerate(body):
        yield token if index in real else _as_text(token)


def _labels(body: list[Token], tools: list[int]) -> Iterator[int]:
    """The reasoning, assistant and feedback labels: each at most once, and in that order."""
    first = next((index for index, token in enumerate(body) if token.strip()), 0)

    def find(kind: str, start: int, stop: int) -> int | None:
        found = (
            index
            for index in range(start, stop)
            if body[index].type == kind and (index == first or not _is_prose(body[index]))
        )
        return next(found, None)

    if body and body[first].type == "REASONING":
        yield first
    message = find("ASSISTANT", 0, tools[0] if tools else len(body))
    feedback = find("FEEDBACK", max([*tools, message or 0]), len(body))
    yield from (index for index in (message, feedback) if index is not None)


def _is_prose(label: Token) -> bool:
    is_bare = label.strip() in ("assistant", "feedback")
    return not is_bare and bool(_WORD_IN_PROSE.match(label))


def _tool_markers(body: list[Token]) -> list[int]:
    """A turn ends with all its calls and then all their results, with nothing else between."""
    series: list[list[int]] = []
    unbroken = False
    for index, token in enumerate(body):
        if token.type == "CALL" and _has_only_arguments(body, index):
            if not unbroken:
                series.append([])
            series[-1].append(index)
            unbroken = True
        elif token.type != "TEXT" and token.strip():
            unbroken = False
    calls = series[-1] if series else []

    awaited = [tool_of(body[index]) for index in calls]
    results = []
    for index in range(calls[-1] if calls else 0, len(body)):
        if body[index].type == "RESULT":
            tool = tool_of(body[index])
            if tool in awaited:
                awaited.remove(tool)
                results.append(index)
            elif tool == "submit_kernel" and not awaited:
                results.append(index)
    return calls + results


def _has_only_arguments(body: list[Token], index: int) -> bool:
    """Whether nothing but a JSON object stands between this call and the next tool marker."""
    following = index + 1
    while following < len(body) and body[following].type == "TEXT":
        following += 1
    text = "".join(body[index + 1 : following]).strip()
    if following == len(body):
        # The file may stop anywhere in the label or the arguments, but no prose follows them.
        return "\n" not in text or (text.startswith("{") and "\n}\n" not in text)
    if body[following].type not in ("CALL", "RESULT", "FEEDBACK", *_TAILS):
        return False
    return not text or body[following].type == "RESULT" or (text[0], text[-1]) == ("{", "}")
