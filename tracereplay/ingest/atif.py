"""Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from functools import partial

from tracereplay.ingest.conversation import traces_of
from tracereplay.ingest.document import Document
from tracereplay.ingest.values import Json, each_value, label
from tracereplay.model.trace import Trace


def recognises(document: Document) -> bool:
    first = document.first_value
    return isinstance(first, dict) and str(first.get("schema_version")).startswith("ATIF")


def read(document: Document) -> Iterator[Trace]:
    return each_value(document, "ATIF trajectory", partial(_read_trajectory, document))


def _read_trajectory(document: Document, value: Json, trace_id: str) -> Iterator[Trace]:
    items = [item for step in value["steps"] for item in _as_messages(step)]
    model = label(value.get("agent") or {}, "model_name", "name")
    for trace in traces_of(items, document, label(value, "session_id") or trace_id):
        yield trace.model_copy(update={"model": model})


def _as_messages(step: Json) -> Iterator[Json]:
    counts = [
        (step.get("metrics") or {}).get(key) for key in ("prompt_tokens", "completion_tokens")
    ]
    yield {
        "role": "assistant" if step["source"] == "agent" else "user",
        "content": step.get("message"),
        "reasoning_content": step.get("reasoning_content"),
        "tokens": sum(filter(None, counts)) or None,
        "tool_calls": [
            {
                "id": call.get("tool_call_id"),
                "function": call["function_name"],
                "arguments": call.get("arguments"),
            }
            for call in step.get("tool_calls") or ()
        ],
    }
    for result in (step.get("observation") or {}).get("results") or ():
        yield {
            "role": "tool",
            "tool_call_id": result.get("source_call_id"),
            "content": result.get("content"),
        }
