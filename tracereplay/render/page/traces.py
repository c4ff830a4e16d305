"""The page's data: a row per trace, and the traces' turns in chunks that are unpacked on demand."""

import base64
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from pydantic_core import to_json

from tracereplay.model.diagnosis import Case, Diagnosis, TraceDetail, TraceResult
from tracereplay.model.trace import ToolResult, Turn
from tracereplay.model.wording import shortened
from tracereplay.rules.catalog import catalog
from tracereplay.run import Run

_TRACES_PER_CHUNK = 32
_MESSAGE_CHARACTERS = 160
# Code is always whole. The turns' prose shares this much, so that a large run's page can be sent.
_PROSE_CHARACTERS = 20_000_000
_SHORTEST_TEXT, _LONGEST_TEXT = 100, 20_000
_TEXTS_PER_TURN = 3


def trace_data(runs: Mapping[str, Run]) -> tuple[dict[str, Any], list[str]]:
    results = [(name, result) for name, run in runs.items() for result in run.results]
    texts = _TEXTS_PER_TURN * sum(result.turns for _, result in results)
    room = min(_LONGEST_TEXT, max(_SHORTEST_TEXT, _PROSE_CHARACTERS // max(1, texts)))
    stories: Iterator[dict[str, Any]] = (
        _story(result, detail, room)
        for run in runs.values()
        for detail, result in zip(run.details, run.results, strict=True)
    )
    # zlib lets go of the interpreter, so a chunk is packed while the next is read.
    with ThreadPoolExecutor(1) as packer:
        packing = [
            packer.submit(_packed, to_json(chunk))
            for chunk in iter(lambda: list(islice(stories, _TRACES_PER_CHUNK)), [])
        ]
    index = {
        "rows": [_row(name, result) for name, result in results],
        "tracesPerChunk": _TRACES_PER_CHUNK,
        "fixes": {category.value: entry.fix for category, entry in catalog().items()},
    }
    return index, [chunk.result() for chunk in packing]


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _row(release: str, result: TraceResult) -> dict[str, Any]:
    final = result.final
    message = final.findings[0].message if final.category else None
    fields = {
        "release": release,
        "trace": result.trace,
        "model": result.model,
        "problem": result.problem,
        "recorded": final.recorded,
        "verdict": final.verdict,
        "category": final.category,
        "owner": final.owner,
        "speedup": final.speedup,
        "message": shortened(message or "", _MESSAGE_CHARACTERS),
    }
    return {name: value for name, value in fields.items() if value}


def _story(result: TraceResult, detail: TraceDetail, room: int) -> dict[str, Any]:
    codes: dict[str, int] = {}

    def code_number(code: str | None) -> int | None:
        return None if code is None else codes.setdefault(code, len(codes))

    def attempt(diagnosis: Diagnosis, case: Case) -> dict[str, Any]:
        return {
            "diagnosis": diagnosis,
            "logged": code_number(case.attempt.code),
            "replayed": code_number(case.submission.code if case.submission else None),
            "inLogged": [case.shows_as_logged(finding) for finding in diagnosis.findings],
        }

    attempts = list(map(attempt, result.diagnoses, detail.cases))
    return {
        "source": result.source,
        "attempts": attempts,
        "turns": [_turn(turn, codes, room) for turn in detail.trace.turns],
        "codes": list(codes),
    }


def _turn(turn: Turn, codes: Mapping[str, int], room: int) -> dict[str, Any]:
    def call(tool: str, result: ToolResult | None, code: str | None = None) -> dict[str, Any]:
        said = {"ok": result.ok, "text": shortened(result.text, room)} if result else {}
        return {"tool": tool, "code": None if code is None else codes.get(code), **said}

    return {
        "number": turn.number,
        "seconds": turn.wall_s,
        "tokens": turn.tokens_total,
        "reasoning": shortened(turn.reasoning, room),
        "message": shortened(turn.message, room),
        "feedback": shortened(turn.feedback, room),
        "calls": [call(each.tool, each.result, each.code) for each in turn.calls]
        + [call(f"{each.tool} (by the harness)", each) for each in turn.unrequested_results],
    }
