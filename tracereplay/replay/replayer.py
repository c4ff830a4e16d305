"""Replays a batch of experiments: recalls what is known, deals out the rest, and keeps it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec

from tracereplay.build.cache import Cache, key_of
from tracereplay.model.base import UsageError
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.model.wording import counted
from tracereplay.replay.answers import problem_of
from tracereplay.replay.memory import Memory
from tracereplay.replay.messages import Problem
from tracereplay.replay.site import Replayed, Site, deal
from tracereplay.replay.station import Station


@contextmanager
def replaying(
    experiments: Sequence[Experiment], options: Options, progress: Progress
) -> Iterator[tuple[dict[Experiment, Evidence], Machine]]:
    """Until the block ends without an error, the same call would repeat no finished work."""
    cache = Cache(options.cache_dir)
    with cache.in_use():
        with _sites(options, progress) as sites:
            conditions = key_of(*sorted({site.conditions for site in sites}))
            memory = Memory(cache, conditions, experiments, fresh=options.fresh)
            known = _replay_all(experiments, sites, memory, progress)
            machine = Machine.together([site.machine() for site in sites])
        yield {experiment: each.evidence for experiment, each in known.items()}, machine
        memory.drop_journal()


@contextmanager
def _sites(options: Options, progress: Progress) -> Iterator[Sequence[Site]]:
    if options.ray is None:
        with closing(Station(options, progress)) as station:
            yield [station]
    elif find_spec("ray") is None:
        raise UsageError("--ray needs Ray, which the ray extra installs: pip install ray")
    else:
        from tracereplay.replay.cluster.nodes import runners

        with runners(options, progress) as nodes:
            yield nodes


def _replay_all(
    experiments: Sequence[Experiment], sites: Sequence[Site], memory: Memory, progress: Progress
) -> dict[Experiment, Replayed]:
    known = memory.recall()
    if 0 < len(known) < len(experiments):
        progress.inform(f"{len(known):,} of {len(experiments):,} replays were already done.")
    # One problem's attempts run together, so that its answers need not stay on disk for long.
    due = [e for group in _by_problem(e for e in experiments if e not in known) for e in group]
    replays = deal(sites, due, lambda site, each: site.replay(each), progress.warn)
    with closing(replays), progress.task("Replaying", len(due)) as advance:
        for experiment, replayed in replays:
            known[experiment] = replayed
            memory.keep(experiment, replayed)
            advance()

    untimed = _by_problem(each for each in experiments if known[each].awaits_timing)
    groups = [{each: known[each].evidence for each in group} for group in untimed]
    timings = deal(sites, groups, lambda site, group: site.time(group), progress.warn)
    with closing(timings), progress.task("Timing", len(groups)) as advance:
        for _, timed in timings:
            known |= timed
            for experiment, replayed in timed.items():
                memory.keep(experiment, replayed)
            advance()
    if unfinished := sum(each.met_machine_fault for each in known.values()):
        progress.inform(
            f"{counted(unfinished, 'replay')} met a fault of this machine; "
            "the same command tries again."
        )
    return known


def _by_problem(experiments: Iterable[Experiment]) -> list[list[Experiment]]:
    groups: dict[Problem | None, list[Experiment]] = {}
    for experiment in experiments:
        groups.setdefault(problem_of(experiment), []).append(experiment)
    return list(groups.values())
