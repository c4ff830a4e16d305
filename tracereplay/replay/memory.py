"""Keeps results as they come: for later runs, and for this one if it has to be resumed."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from pydantic import ValidationError

from tracereplay.build.cache import Cache, Shelf, key_of
from tracereplay.model.category import Category
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.replay.site import Replayed
from tracereplay.source.errors import is_out_of_memory, missing_package, obstacle_behind

_FILE = "replayed.json"
_LASTING_OBSTACLES = (Category.NO_GPU, Category.NOT_REPLAYED)


class Memory:
    """What later runs may not rely on, or a fresh run may not look up, goes into a journal.

    That belongs to one batch of experiments, and is dropped when the batch is done.
    """

    def __init__(
        self, cache: Cache, conditions: str, batch: Iterable[Experiment], *, fresh: bool
    ) -> None:
        """`conditions` are all that evidence depends on, beside the experiment."""
        self._cache, self._fresh = cache, fresh
        self._keys = {each: key_of(conditions, each.model_dump_json()) for each in batch}
        self._journal = "journal-" + key_of(str(fresh), *sorted(self._keys.values()))

    def recall(self) -> dict[Experiment, Replayed]:
        journal, known = self._cache.find(Shelf.REPLAYS, self._journal), {}
        for experiment, key in self._keys.items():
            entry = None if self._fresh else self._cache.find(Shelf.REPLAYS, key)
            if found := (entry and _read(entry / _FILE)) or (journal and _read(journal / key)):
                known[experiment] = found
        return known

    def keep(self, experiment: Experiment, replayed: Replayed) -> None:
        if replayed.met_machine_fault:
            return
        key, data = self._keys[experiment], replayed.model_dump_json().encode()
        is_lasting = not replayed.awaits_timing and _is_lasting(replayed.evidence)
        # Failing to remember costs only time.
        with contextlib.suppress(OSError):
            if self._fresh or not is_lasting:
                self._note(key, data)
            self._cache.discard(Shelf.REPLAYS, key)
            if is_lasting:
                self._cache.publish(
                    Shelf.REPLAYS, key, lambda draft: (draft / _FILE).write_bytes(data)
                )

    def drop_journal(self) -> None:
        with contextlib.suppress(OSError):
            self._cache.discard(Shelf.REPLAYS, self._journal)

    def _note(self, key: str, data: bytes) -> None:
        journal = self._cache.shelf(Shelf.REPLAYS) / self._journal
        journal.mkdir(exist_ok=True)
        draft = journal / f"draft-{uuid4().hex}"
        draft.write_bytes(data)
        draft.replace(journal / key)


def _read(path: Path) -> Replayed | None:
    try:
        return Replayed.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _is_lasting(evidence: Evidence) -> bool:
    """Whether it says something of the code, and nothing of the machine's state that day."""
    if evidence.obstacle and evidence.obstacle.category not in _LASTING_OBSTACLES:
        return False
    # A build that has a cost and lacked nothing was refused for good.
    stopped = [build for build in evidence.builds if build.obstacle]
    if any(
        not build.cost or (build.obstacle and build.obstacle.category is Category.MISSING_TOOL)
        for build in stopped
    ):
        return False
    if evidence.device and evidence.launches is None and not evidence.death:
        return False
    death = evidence.death
    if death and (
        death.cause == "memory" or death.compiling or death.emulating or not evidence.stage
    ):
        return False
    exceptions = [*filter(None, [evidence.raised]), *evidence.swallowed]
    # The installed packages are among the conditions, so a missing one stays missing.
    return not any(
        is_out_of_memory(each) or (obstacle_behind(each) and not missing_package(each))
        for each in exceptions
    )
