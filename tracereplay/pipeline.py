"""Read, inspect, replay, classify: from paths to a run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tracereplay import shards
from tracereplay.ingest.document import Tool
from tracereplay.ingest.files import find_files, read_file
from tracereplay.ingest.limits import why_too_long
from tracereplay.ingest.reference import Found, References
from tracereplay.model.base import UsageError, sha256
from tracereplay.model.category import Category
from tracereplay.model.diagnosis import Case, TraceDetail, TraceResult
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.options import Attempts, Depth, Options, Protocol
from tracereplay.model.progress import Progress
from tracereplay.model.shard import Shard
from tracereplay.model.trace import Attempt, Flaw, Trace
from tracereplay.model.wording import counted, listed
from tracereplay.rules.turns import across_turns
from tracereplay.rules.verdict import classify
from tracereplay.run import Run
from tracereplay.source.facts import inspect
from tracereplay.source.prepare import prepare
from tracereplay.store import is_saved_run, load, saved_runs_in


def read_traces(paths: Sequence[Path], options: Options, progress: Progress) -> list[TraceDetail]:
    """Every trace with its cases, not yet replayed."""
    if saved := next(filter(is_saved_run, paths), None):
        raise UsageError(f"{saved} is a saved run, and no log; `report` and `show` open it")
    references = References(options.reference, options.problems)
    files = _files(paths, options)
    if not files:
        raise UsageError(f"no files to read in {', '.join(map(str, paths)) or 'the paths given'}")
    details, passed_over, named = [], [], set(paths)
    with progress.task("Reading", len(files)) as advance:
        for file in files:
            traces = read_file(file, Tool.parse(options.tool), is_named=file in named)
            passed_over += [] if traces else [file.name]
            for trace in traces:
                found = references.find(trace)
                cases = (
                    _case(trace, attempt, found, options) for attempt in _chosen(trace, options)
                )
                details.append(TraceDetail(trace=trace, cases=tuple(cases)))
            advance()
    others = f"{counted(len(passed_over), 'other file')} ({listed(passed_over)})"
    if not details:
        raise UsageError(f"nothing could be read: there is no log, only {others}")
    if passed_over:
        progress.inform(f"Passed over {others}.")
    return details


@contextmanager
def diagnosing(
    details: list[TraceDetail], options: Options, progress: Progress, shard: Shard | None = None
) -> Iterator[Run]:
    """Save the run inside the block: if that fails, the same call repeats no replay."""
    machine = None
    if shard:
        details, shard = shards.take(details, shard)
    with ExitStack() as unfinished:
        if options.depth is not Depth.STATIC:
            # Imported late: a static run should not pay for numpy, or need Linux.
            from tracereplay.replay.replayer import replaying

            cases = (case for detail in details for case in detail.cases)
            experiments = dict.fromkeys(filter(None, (_experiment(c, options) for c in cases)))
            evidence, machine = unfinished.enter_context(
                replaying(list(experiments), options, progress)
            )
            details = [_with_evidence(detail, evidence, options) for detail in details]
        yield Run(options, machine, list(map(_result, details)), lambda: details, shard)


def open_run(paths: Sequence[Path], options: Options, progress: Progress) -> Run:
    """A saved run as it is, its shards joined, or else logs, which are diagnosed first."""
    if folders := saved_runs_among(paths, options):
        run = load_whole(folders)
        if ignored := options.asked_beyond(run.options):
            progress.warn(f"{paths[0]} is diagnosed already, so {listed(ignored)} is not applied.")
    else:
        with diagnosing(read_traces(paths, options, progress), options, progress) as run:
            pass
    run.require_readable()
    return run


def saved_runs_among(paths: Sequence[Path], options: Options) -> list[Path]:
    """Empty where the paths are logs, which may lie beside a run that was saved from them."""
    saved = [saved_runs_in(path) for path in paths]
    others = [path for path in paths if not is_saved_run(path)]
    if all(saved) and not _files(others, options):
        return [folder for folders in saved for folder in folders]
    if mixed := next(filter(is_saved_run, paths), None):
        raise UsageError(f"{mixed} is a saved run, but {listed(list(map(str, others)))} is not")
    return []


def load_any(folders: Sequence[Path]) -> Run:
    """A shard may stand alone."""
    return load(folders[0]) if len(folders) == 1 else load_whole(folders)


def load_whole(folders: Sequence[Path]) -> Run:
    runs = {folder: load(folder) for folder in folders}
    first, *others = runs.values()
    return shards.join(runs) if others or first.shard else first


def _files(paths: Sequence[Path], options: Options) -> list[Path]:
    not_logs = {
        path.resolve() for path in (options.reference, options.problems, options.cache_dir) if path
    }
    return find_files(paths, skip=lambda path: path in not_logs or is_saved_run(path))


def _chosen(trace: Trace, options: Options) -> list[Attempt]:
    chosen = [each for each in trace.attempts if each.final or options.attempts is Attempts.ALL]
    if not any(attempt.final for attempt in chosen):
        # The call that the file stops in is reported once, as the trace's end.
        last = (
            chosen.pop()
            if chosen and chosen[-1].code is None and not chosen[-1].recorded
            else Attempt()
        )
        chosen.append(last.model_copy(update={"flaw": trace.flaw, "final": True}))
    return chosen


def _case(trace: Trace, attempt: Attempt, found: Found, options: Options) -> Case:
    if too_long := why_too_long(attempt.code or "", "the code"):
        flaw = Flaw(category=Category.UNSUPPORTED, message=too_long)
        attempt = attempt.model_copy(update={"flaw": flaw})
    submission = (
        prepare(attempt.code) if attempt.code is not None and attempt.flaw is None else None
    )
    protocol = options.protocol or trace.protocol
    # Harnesses import Triton code from its own file, and compile_kernel loads no reference.
    is_triton = bool(
        submission and not submission.fault and inspect(submission.code).has_triton_kernel
    )
    only_compiles = protocol is Protocol.POPCORNBENCH and attempt.tool == "compile_kernel"
    return Case(
        attempt=attempt,
        submission=submission,
        reference=found.source,
        reference_note=found.note,
        protocol=protocol,
        precision=options.precision or trace.precision,
        sees_reference=not (is_triton or only_compiles),
    )


def _experiment(case: Case, options: Options) -> Experiment | None:
    if case.submission is None or case.submission.fault:
        return None
    return Experiment(
        code=case.submission.code,
        reference=case.reference,
        protocol=case.protocol,
        precision=case.precision,
        tolerance=options.tolerance,
        sees_reference=case.sees_reference and case.reference is not None,
    )


def _with_evidence(
    detail: TraceDetail, evidence: dict[Experiment, Evidence], options: Options
) -> TraceDetail:
    cases = [
        case.model_copy(update={"evidence": evidence[experiment]})
        if (experiment := _experiment(case, options))
        else case
        for case in detail.cases
    ]
    return TraceDetail(trace=detail.trace, cases=tuple(cases))


def _result(detail: TraceDetail) -> TraceResult:
    trace, first = detail.trace, detail.cases[0]
    times = [turn.wall_s for turn in trace.turns if turn.wall_s is not None]
    tokens = [turn.tokens_total for turn in trace.turns if turn.tokens_total is not None]
    return TraceResult(
        source=trace.source,
        trace=trace.id,
        model=trace.model,
        problem=trace.problem,
        level=trace.level,
        outcome=trace.outcome,
        readable=trace.readable,
        turns=len(trace.turns),
        wall_s=round(sum(times), 3) if times else None,
        tokens=sum(tokens) if tokens else None,
        diagnoses=across_turns(trace, [classify(trace, case) for case in detail.cases]),
        protocol=first.protocol,
        precision=first.precision,
        reference_sha256=sha256(first.reference) if first.reference else None,
    )
