"""KernelBench-Agentic's gen_results.json: every problem of a run, with its turns."""

from collections.abc import Iterator
from functools import partial

from tracereplay.ingest import kernelbench
from tracereplay.ingest.document import Document
from tracereplay.ingest.prompt import reference_in
from tracereplay.ingest.values import Json, each_value, guarded, label, stopped_by, text_of
from tracereplay.model.category import Category
from tracereplay.model.options import Protocol
from tracereplay.model.trace import Attempt, Flaw, Trace, Turn

_NO_CODE = Flaw(category=Category.NO_SUBMISSION, message="no code could be taken from the reply")


def recognises(document: Document) -> bool:
    first = document.first_value
    return isinstance(first, dict) and isinstance(first.get("levels"), dict)


def read(document: Document) -> Iterator[Trace]:
    return each_value(document, "run", partial(_read_run, document))


def _read_run(document: Document, run: Json, _: str) -> Iterator[Trace]:
    model = label(run.get("meta") or {}, "model", "model_name")
    for level, problems in run["levels"].items():
        for number, problem in problems.items():
            trace_id = f"level_{int(level)}_problem_{int(number)}"
            read_problem = partial(_read_problem, document, model, int(level), int(number))
            yield from guarded(document, trace_id, trace_id, read_problem, problem)


def _read_problem(
    document: Document, model: str | None, level: int, number: int, problem: Json, trace_id: str
) -> Iterator[Trace]:
    turns = problem.get("turns") or [problem]
    # The harness keeps the best turn, which need not be the last.
    kept = problem.get("final_turn")
    final = kept if kept in range(len(turns)) else len(turns) - 1
    yield Trace(
        source=document.source,
        id=trace_id,
        model=model,
        problem=(label(problem, "problem_name") or trace_id).removesuffix(".py"),
        level=level,
        problem_number=number,
        protocol=Protocol.KERNELBENCH,
        reference=reference_in(text_of(problem.get("base_prompt") or problem.get("prompt"))),
        turns=tuple(
            Turn(
                number=at,
                message=text_of(turn.get("raw_response")),
                feedback=text_of(turn.get("feedback")),
            )
            for at, turn in enumerate(turns)
        ),
        attempts=tuple(_attempt(at, turn, is_final=at == final) for at, turn in enumerate(turns)),
    )


def _attempt(number: int, turn: Json, *, is_final: bool) -> Attempt:
    code = text_of(turn.get("extracted_code")) or None
    unanswered = None if turn.get("raw_response") else stopped_by(turn.get("error"))
    flaw = None if code else unanswered or _NO_CODE
    attempt = Attempt(turn=number, code=code, flaw=flaw, final=is_final)
    return kernelbench.with_result(attempt, turn.get("eval"))
