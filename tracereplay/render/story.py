"""`show`: one trace turn by turn, with each finding at its lines of code."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from tracereplay.model.category import Owner
from tracereplay.model.diagnosis import Case, Diagnosis, Finding, TraceDetail, TraceResult
from tracereplay.model.evidence import Duration
from tracereplay.model.trace import ToolResult, Trace, Turn
from tracereplay.model.wording import counted, listed, shortened
from tracereplay.render.text import plain, verdict_text
from tracereplay.rules.catalog import catalog

_CONTEXT_LINES = 2
_RESULT_LINES = 2
_LONGEST_LINE = 200
_OPERATORS_LISTED = 12

Judged = tuple[Diagnosis, Case]


def print_story(result: TraceResult, detail: TraceDetail, console: Console) -> None:
    trace = detail.trace
    console.print(plain(trace.id, "bold") + plain(f"  {trace.source}", "dim"), soft_wrap=True)
    if facts := _facts(trace):
        console.print(plain(facts))
    waiting = list(zip(result.diagnoses, detail.cases, strict=True))
    explained: set[Finding] = set()
    for turn in trace.turns:
        console.print()
        console.print(_turn_title(turn))
        for part in _indented(_turn_parts(turn, waiting, explained)):
            _print_indented(part, console)
    for judged in waiting:
        console.print()
        for part in _attempt_parts(*judged, explained):
            _print_indented(part, console)


def _print_indented(text: Text, console: Console) -> None:
    """Wrap a line below its own indentation; lines of code are cut instead."""
    depth = len(text.plain) - len(text.plain.lstrip(" "))
    for line in text[depth:].wrap(
        console,
        max(20, console.width - depth),
        overflow="ellipsis" if text.no_wrap else "fold",
        no_wrap=text.no_wrap,
    ):
        indented = Text(" " * depth) + line
        indented.rstrip()
        console.print(indented, soft_wrap=True)


def _indented(parts: Iterable[Text]) -> Iterator[Text]:
    for part in parts:
        part.pad_left(2)
        yield part


def _facts(trace: Trace) -> str:
    facts = {
        "model": trace.model,
        "problem": trace.problem,
        "precision": trace.precision,
        "recorded outcome": trace.outcome,
    }
    return " · ".join(f"{label} {value}" for label, value in facts.items() if value)


def _turn_title(turn: Turn) -> Text:
    parts = [f"{turn.wall_s:,.1f} s"] if turn.wall_s is not None else []
    parts += [counted(turn.tokens_total, "token")] if turn.tokens_total is not None else []
    parts += [*turn.notes, *(["final"] if turn.final else [])]
    return Text(f"turn {turn.number}", "bold cyan") + plain(
        "".join(f" · {part}" for part in parts), "dim"
    )


def _turn_parts(turn: Turn, waiting: list[Judged], explained: set[Finding]) -> Iterator[Text]:
    """Takes the attempts that it shows out of `waiting`."""
    if not turn.calls and not turn.unrequested_results:
        yield Text("no tool call", "dim")
    for call in turn.calls:
        yield _call_line(call.tool, call.result)
        matching = (
            judged
            for judged in waiting
            if (turn.number, call.tool, call.code)
            == (judged[1].attempt.turn, judged[1].attempt.tool, judged[1].attempt.code)
        )
        if judged := next(matching, None):
            waiting.remove(judged)
            yield from _indented(_attempt_parts(*judged, explained))
    for result in turn.unrequested_results:
        yield _call_line(f"{result.tool} (by the harness)", result)
    if turn.feedback:
        yield plain(f"feedback: {_first_lines(turn.feedback)}", "dim")


def _call_line(tool: str, result: ToolResult | None) -> Text:
    said = (
        (_first_lines(result.text) or ("ok" if result.ok else "failed"))
        if result
        else "no result in the log"
    )
    return plain(tool, "bold") + plain(f"  {said}", "dim")


def _first_lines(text: str) -> str:
    line = " ".join(line.strip() for line in text.split("\n", _RESULT_LINES)[:_RESULT_LINES])
    return shortened(line, _LONGEST_LINE)


def _attempt_parts(diagnosis: Diagnosis, case: Case, explained: set[Finding]) -> Iterator[Text]:
    observed = _observations(diagnosis.built, diagnosis.matches_reference)
    if diagnosis.custom_launches is not None:
        observed.append(f"own launches: {diagnosis.custom_launches:,}")
    observed += [diagnosis.device] if diagnosis.device else []
    if timing := diagnosis.timing:
        observed.append(
            f"{timing.speedup:.2f}\u00d7: {_duration(timing.kernel)} against "
            f"{_duration(timing.reference)}"
        )
    yield (
        Text(f"recorded {diagnosis.recorded or 'nothing'} → ")
        + verdict_text(diagnosis.verdict)
        + _aside(observed)
    )
    if timing and timing.own_share is not None:
        yield Text(f"its own kernels take {timing.own_share:.0%} of its GPU time", "dim")
    if diagnosis.torch_operators:
        yield plain(f"PyTorch runs: {listed(diagnosis.torch_operators, _OPERATORS_LISTED)}", "dim")
    for finding in diagnosis.findings:
        if finding in explained and finding.owner is not Owner.AGENT:
            yield Text(f"{finding.category}, as above", "dim")
            continue
        explained.add(finding)
        yield Text()
        yield from _finding_parts(finding, case)
    if repaired := diagnosis.repaired:
        yield Text()
        cause = Text(f" {repaired.category}" if repaired.category else "")
        yield (
            Text("once repaired → ")
            + verdict_text(repaired.verdict)
            + cause
            + _aside(_observations(repaired.built, repaired.matches_reference))
        )


def _duration(duration: Duration) -> str:
    return f"{duration.median_ms:.3g} ms (spread {duration.spread_ms:.2g})"


def _observations(built: bool | None, matches: bool | None) -> list[str]:
    words = [] if built is None else ["builds" if built else "does not build"]
    return words + ([] if matches is None else ["matches" if matches else "does not match"])


def _aside(words: list[str]) -> Text:
    return plain(f"  ({', '.join(words)})" if words else "", "dim")


def _finding_parts(finding: Finding, case: Case) -> Iterator[Text]:
    labels = [
        finding.owner.value,
        finding.basis.value,
        *(["after repair"] if finding.after_repair else []),
    ]
    yield Text(finding.category, "bold") + _aside(labels)
    yield plain(finding.message)
    is_replayed = case.submission and not case.shows_as_logged(finding)
    code = case.submission.code if case.submission and is_replayed else case.attempt.code
    if finding.line and code:
        yield from _code_frame(code, finding.line)
    yield Text("fix: ", "green") + Text(catalog()[finding.category].fix)


def _code_frame(code: str, line: int) -> Iterator[Text]:
    lines = code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    numbers = range(max(1, line - _CONTEXT_LINES), min(len(lines), line + _CONTEXT_LINES) + 1)
    for number in numbers:
        gutter = f"{'>' if number == line else ' '} {number:>{len(str(numbers[-1]))}} │ "
        text = shortened(lines[number - 1].expandtabs(4), _LONGEST_LINE)
        row = Text(no_wrap=True)
        row.append(gutter, "red" if number == line else "dim")
        yield row.append(plain(text, "bold" if number == line else ""))
