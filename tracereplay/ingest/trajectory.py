"""PopcornBench's trajectory JSON, which is the lossless form of its pages."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from tracereplay.ingest import popcorn
from tracereplay.ingest.calls import SEARCH_CANDIDATE, read_call, with_tools
from tracereplay.ingest.document import Document
from tracereplay.ingest.prompt import reference_in
from tracereplay.ingest.values import Json, each_value, guarded, label, role_of, text_of
from tracereplay.model.trace import ToolCall, ToolResult, Trace, Turn


def recognises(document: Document) -> bool:
    first = document.first_value
    first = first[0] if isinstance(first, list) and first else first
    keys = set(first) if isinstance(first, dict) else set()
    return {"turns", "problem_id"} <= keys and bool(keys & {"outcome", "run_name"})


def read(document: Document) -> Iterator[Trace]:
    return each_value(document, "trajectory", partial(_read_one_or_list, document))


def _read_one_or_list(document: Document, value: Any, trace_id: str) -> Iterator[Trace]:
    read_one = partial(_read_trajectory, document)
    if not isinstance(value, list):
        yield from read_one(value, trace_id)
        return
    for number, each in enumerate(value, 1):
        yield from guarded(document, f"{trace_id}:{number}", f"trajectory {number}", read_one, each)


def _read_trajectory(document: Document, value: Json, trace_id: str) -> Iterator[Trace]:
    turns = value["turns"]
    asked = turns[0].get("messages_in") or () if turns else ()
    page = popcorn.Page(
        title=f"L{value.get('level')} · problem {value['problem_id']}",
        problem=label(value, "problem_name"),
        outcome=label(value, "outcome"),
        facts={"backend": label(value, "precision") or ""},
        turns=[_turn(number, turn) for number, turn in enumerate(turns)],
        reference=reference_in(text_of([each for each in asked if role_of(each) == "user"][:1])),
        final_kernel=next(
            (code for turn in reversed(turns) if (code := label(turn, "submitted_kernel"))), None
        ),
    )
    trace = popcorn.trace_of(page, document.source, trace_id)
    yield trace.model_copy(update={"model": label(value, "model_name")})


def _turn(number: int, turn: Json) -> Turn:
    response = turn.get("response") or []
    items = response if isinstance(response, list) else [{"type": "message", "content": response}]
    asked = [item for item in items if item.get("type") == "function_call"]
    made, usage = turn.get("tool_calls") or [], turn.get("llm_usage") or {}
    calls = [_call(each, asked) for each in made]
    results = (
        ToolResult(
            tool=call.tool, ok=bool(each.get("success")), text=text_of(each.get("result_text"))
        )
        for call, each in zip(calls, made, strict=True)
    )
    read = Turn(
        number=turn.get("turn_id", number),
        wall_s=turn.get("turn_wall_clock_s"),
        llm_s=turn.get("llm_latency_s"),
        tools_s=turn.get("tools_wall_clock_s"),
        tokens_in=usage.get("input_tokens"),
        tokens_out=usage.get("output_tokens"),
        tokens_total=usage.get("total_tokens"),
        final=bool(turn.get("is_final")),
        reasoning=text_of([item for item in items if item.get("type") == "reasoning"]),
        message=text_of([item for item in items if item.get("type") == "message"]),
        feedback=text_of(turn.get("feedback_to_model")),
    )
    searched = [
        read_call(SEARCH_CANDIDATE, text_of(item.get("arguments")))
        for item in asked
        if item.get("name") == SEARCH_CANDIDATE
    ]
    return with_tools(read, searched + calls, results)


def _call(made: Json, asked: list[Json]) -> ToolCall:
    """The harness cuts long arguments in its own record, so the model's item comes first."""
    name = text_of(made["tool_name"])
    if item := next((each for each in asked if each.get("name") == name), None):
        asked.remove(item)
        if (whole := read_call(name, text_of(item.get("arguments")))).code is not None:
            return whole
    return read_call(name, json.dumps(made.get("args") or {}))
