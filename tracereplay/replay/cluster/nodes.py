"""Puts an agent on each node of a cluster, and shares the roles out among them."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tracereplay.model.base import UsageError
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.machine import Machine
from tracereplay.model.options import Depth, Device, Options
from tracereplay.model.progress import Progress
from tracereplay.replay.cluster.agent import Agent, Description
from tracereplay.replay.cluster.connection import connected
from tracereplay.replay.fingerprint import fingerprint
from tracereplay.replay.site import Replayed, SiteLostError

_LATECOMERS_S, _CLOSING_S = 60, 10
# An agent's own budget decides how many builds run; its calls only need threads to wait in.
_MOST_CALLS = 1000


class Node:
    """The site that one agent stands for. It reserves its node's cores, and the GPUs it uses."""

    description: Description

    def __init__(self, entry: Mapping[str, Any], options: Options, *, gpus: int) -> None:
        self.name = f"node {entry['NodeID'][:8]} at {entry['NodeManagerAddress']}"
        self.cores = int(entry["Resources"].get("CPU", 0))
        self.slots = options.jobs or max(self.cores, gpus)
        actor: Any = ray.remote(Agent)
        self.agent: Any = actor.options(
            num_cpus=self.cores,
            num_gpus=gpus,
            max_concurrency=_MOST_CALLS,
            scheduling_strategy=NodeAffinitySchedulingStrategy(entry["NodeID"], soft=False),
        ).remote()
        self.started = self.agent.start.remote(options)

    @property
    def conditions(self) -> str:
        return self.description.conditions

    def machine(self) -> Machine:
        with contextlib.suppress(SiteLostError):
            self._machine: Machine = self._get(self.agent.machine.remote())
        return self._machine

    def replay(self, experiment: Experiment) -> Replayed:
        replayed: Replayed = self._get(self.agent.replay.remote(experiment))
        return replayed

    def time(self, group: Mapping[Experiment, Evidence]) -> dict[Experiment, Replayed]:
        return dict(self._get(self.agent.time.remote(group)))

    def cancel(self) -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            ray.get(self.agent.close.remote(), timeout=_CLOSING_S)
        ray.kill(self.agent)

    def greet(self) -> None:
        if not ray.wait([self.started], timeout=0)[0]:
            raise SiteLostError(f"{self.name} is busy with other work")
        self.description = self._get(self.started)
        self._machine = self.description.machine
        if self.description.code != fingerprint("."):
            raise SiteLostError(f"{self.name} has another version of tracereplay")

    def _get(self, reference: Any) -> Any:
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise SiteLostError(f"{self.name} failed: {error.cause}") from error
        except ray.exceptions.RayError as error:
            is_missing = "No module named 'tracereplay" in str(error)
            cause = "lacks tracereplay; install it there" if is_missing else "was lost"
            raise SiteLostError(f"{self.name} {cause}") from error


@contextlib.contextmanager
def runners(options: Options, progress: Progress) -> Iterator[list[Node]]:
    """Where some nodes have GPUs, those run and the others build. Else each does both."""
    assert options.ray
    with connected(options.ray), contextlib.ExitStack() as ends:
        running, building = _place(options)
        for node in (*running, *building):
            ends.callback(node.cancel)
        with progress.task("Waiting for a free node", 1, announce=True):
            ray.wait([node.started for node in running])
            everyone = [node.started for node in (*running, *building)]
            ray.wait(everyone, num_returns=len(everyone), timeout=_LATECOMERS_S)
        yield _teamed(running, building, options, progress)


def _place(options: Options) -> tuple[list[Node], list[Node]]:
    wants_gpus = options.depth is Depth.RUN and options.device is not Device.CPU
    with_gpus, others = [], []
    alive = [entry for entry in ray.nodes() if entry["Alive"]]  # type: ignore[no-untyped-call]
    for entry in sorted(alive, key=lambda each: each["NodeID"]):
        if wants_gpus and (gpus := int(entry["Resources"].get("GPU", 0))):
            with_gpus.append((entry, gpus))
        elif entry["Resources"].get("CPU", 0) >= 1:
            others.append(entry)
    if options.cache_dir:
        options = options.model_copy(update={"cache_dir": options.cache_dir.resolve()})
    if with_gpus:
        to_build = options.model_copy(update={"device": Device.CPU})
        running = [Node(entry, options, gpus=gpus) for entry, gpus in with_gpus]
        return running, [Node(entry, to_build, gpus=0) for entry in others]
    if not others:
        raise UsageError(f"--ray {options.ray}: no node offers a core")
    return [Node(entry, options, gpus=0) for entry in others], []


def _teamed(
    running: list[Node], building: list[Node], options: Options, progress: Progress
) -> list[Node]:
    ready = []
    for node in (*running, *building):
        try:
            node.greet()
            ready.append(node)
        except SiteLostError as loss:
            progress.warn(f"Left out: {loss}")
            node.cancel()
    team = _alike([node for node in running if node in ready], progress)
    if not team:
        raise UsageError(f"--ray {options.ray}: no node is fit to replay")
    for node in team:
        tools = node.description.tools
        fitting = [n for n in building if n in ready and n.description.tools == tools]
        if fitting:
            ray.wait([node.agent.build_on.remote([each.agent for each in fitting])])
            # An attempt that waits for its build needs none of this node's cores.
            spare = math.ceil(sum(each.cores for each in fitting) / len(team))
            node.slots += 0 if options.jobs else spare
        elif building:
            progress.warn(f"{node.name} builds for itself: no other has its torch, nvcc and g++.")
    return team


def _alike(nodes: list[Node], progress: Progress) -> list[Node]:
    """Those of the commonest kind, so that a verdict does not depend on where it was reached."""
    kinds = [node.description.kind for node in nodes]
    chosen = max(sorted(kinds), key=kinds.count, default=None)
    for node in nodes:
        if node.description.kind != chosen:
            progress.warn(f"Left out: {node.name} has another kind of GPU, or lacks a tool")
            node.cancel()
    return [node for node in nodes if node.description.kind == chosen]
