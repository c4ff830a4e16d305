"""A place where experiments are replayed, and how work is dealt to several."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Protocol, TypeVar

from tracereplay.model.base import Frozen, UsageError
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.machine import Machine

Item = TypeVar("Item")
Result = TypeVar("Result")


class Replayed(Frozen):
    evidence: Evidence
    awaits_timing: bool = False
    met_machine_fault: bool = False
    """On the second try too, so that the work is not finished."""


class SiteLostError(Exception):
    """A site can do no more; the message names it and says why."""


class Site(Protocol):
    @property
    def slots(self) -> int:
        """How many calls it takes at a time."""

    @property
    def conditions(self) -> str:
        """A hash of all that its evidence depends on, beside the experiment."""

    def machine(self) -> Machine: ...

    def replay(self, experiment: Experiment) -> Replayed: ...

    def time(self, group: Mapping[Experiment, Evidence]) -> dict[Experiment, Replayed]:
        """One problem's experiments, against one timing of its reference."""

    def cancel(self) -> None:
        """Makes the calls that are under way end soon."""


def deal(
    sites: Sequence[Site],
    items: Iterable[Item],
    work: Callable[[Site, Item], Result],
    warn: Callable[[str], None],
) -> Generator[tuple[Item, Result], None, None]:
    """Yields results as they come. Closing it early ends the work that is under way."""
    waiting, alive = deque(items), list(sites)
    # Interleaved, so that a small batch reaches every site.
    most_slots = max(site.slots for site in sites)
    idle = deque(site for slot in range(most_slots) for site in sites if slot < site.slots)
    running: dict[Future[Result], tuple[Site, Item]] = {}
    with ThreadPoolExecutor(len(idle)) as pool:
        try:
            while waiting or running:
                while idle and waiting:
                    if (site := idle.popleft()) in alive:
                        running[pool.submit(work, site, waiting[0])] = site, waiting[0]
                        waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    site, item = running.pop(future)
                    if isinstance(loss := future.exception(), SiteLostError):
                        waiting.appendleft(item)
                        _give_up(site, loss, alive, warn)
                    else:
                        yield item, future.result()
                        idle.append(site)
        except BaseException:
            for site in sites:
                site.cancel()
            raise


def _give_up(site: Site, loss: Exception, alive: list[Site], warn: Callable[[str], None]) -> None:
    if alive == [site]:
        raise UsageError(f"{loss}; no other node is left, and the same command resumes")
    if site in alive:
        alive.remove(site)
        warn(f"{loss}; the other nodes take over its work.")
