"""The Python API."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path

from tracereplay import pipeline, store
from tracereplay.analysis.compare import Comparison
from tracereplay.analysis.gate import Decision, decide, require_a_check
from tracereplay.analysis.outcomes import Trust
from tracereplay.analysis.policy import Policy, read_policy
from tracereplay.model.base import UsageError
from tracereplay.model.options import DEFAULT_TIMEOUT_S, Options
from tracereplay.model.progress import Progress
from tracereplay.model.shard import Shard
from tracereplay.run import Run

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
RunLike = Run | Paths


def diagnose(
    paths: Paths,
    *,
    depth: str = "run",
    attempts: str = "final",
    tool: str | None = None,
    reference: PathLike | None = None,
    problems: PathLike | None = None,
    device: str = "auto",
    protocol: str | None = None,
    precision: str | None = None,
    tolerance: float | None = None,
    arch: str | None = None,
    build: str = "fast",
    ray: str | None = None,
    shard: str | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    cache_dir: PathLike | None = None,
    timing: bool = True,
    fresh: bool = False,
    allow_uncontained: bool = False,
    out: PathLike | None = None,
) -> Run:
    """Read the files and folders in `paths`, replay their submissions and classify them.

    The arguments are the flags of `tracereplay diagnose`. A file that cannot be read becomes a
    `log.*` result; an argument that cannot be used raises `UsageError`.
    """
    arguments, logs = locals(), _listed(paths)
    options = Options.checked({name: arguments[name] for name in Options.model_fields})
    part = None if shard is None else Shard.parse(str(shard))
    folder = None if out is None else Path(out)
    if folder:
        store.check_target(folder, logs)
    progress = Progress()
    details = pipeline.read_traces(logs, options, progress)
    with pipeline.diagnosing(details, options, progress, part) as run:
        if folder:
            store.save(run, folder)
    return run


def load(run_dir: Paths) -> Run:
    """Open a run that was saved with `out`. That needs no GPU, compiler or torch.

    Shards are joined, given as a list or as the folder that holds them.
    """
    paths = _listed(run_dir)
    if len(paths) == 1 and store.is_saved_run(paths[0]):
        return store.load(paths[0])
    return pipeline.load_whole([f for path in paths for f in store.saved_runs_in(path) or [path]])


def compare(old: RunLike, new: RunLike, *, trust_recorded: bool = False) -> Comparison:
    """Pair two releases' problems. Each is a run, a saved run's folder, or logs to diagnose."""
    return Comparison(_as_run(old), _as_run(new), Trust(recorded=trust_recorded))


def gate(
    new: RunLike,
    baseline: RunLike | None = None,
    *,
    policy: PathLike | None = None,
    max: Mapping[str, int] | None = None,
    min_pass_rate: float | None = None,
    margin: float | None = None,
    trust_recorded: bool | None = None,
    require_gpu: bool | None = None,
) -> Decision:
    """Decide on a release as `tracereplay gate` does. The arguments override the policy's."""
    arguments = locals()
    chosen = read_policy(None if policy is None else Path(policy)).updated(
        {field.name: arguments[field.name] for field in fields(Policy)}
    )
    require_a_check(chosen, has_baseline=baseline is not None)
    return decide(_as_run(new), None if baseline is None else _as_run(baseline), chosen)


def _as_run(run: RunLike) -> Run:
    if not isinstance(run, Run):
        return pipeline.open_run(_listed(run), Options(), Progress())
    if run.shard and run.shard.count > 1:
        raise UsageError(f"this is only shard {run.shard}; load all of them together")
    return run


def _listed(paths: Paths) -> list[Path]:
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if not listed:
        raise UsageError("no path was given")
    return listed
