"""What runs on each node: a station, as a Ray actor. Everything crosses by value."""

import contextlib
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ray

from tracereplay.build.cache import Cache, key_of
from tracereplay.build.request import BuildRequest
from tracereplay.model.base import Frozen
from tracereplay.model.evidence import Evidence, Experiment
from tracereplay.model.machine import Machine
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.replay.builder import Parcel
from tracereplay.replay.fingerprint import fingerprint
from tracereplay.replay.site import Replayed
from tracereplay.replay.station import Station


class Description(Frozen):
    code: str
    """A hash of the installed tracereplay."""
    tools: str
    """Equal where one node can load what the other has built."""
    kind: str
    conditions: str
    machine: Machine


class Agent:
    def __init__(self) -> None:
        self._ends = contextlib.ExitStack()

    def start(self, options: Options) -> Description:
        if options.cache_dir and not options.cache_dir.is_dir():
            options = options.model_copy(update={"cache_dir": None})
        self._ends.enter_context(Cache(options.cache_dir).in_use())
        self._station = station = Station(options, Progress())
        self._ends.callback(station.close)
        machine = station.machine()
        versions = machine.model_dump_json(include={"torch", "nvcc", "cxx"})
        system = *platform.libc_ver(), platform.machine(), sys.implementation.cache_tag
        return Description(
            code=fingerprint("."),
            tools=key_of(versions, *system),
            kind=station.target.kind,
            conditions=station.conditions,
            machine=machine,
        )

    def build_on(self, builders: Sequence[Any]) -> None:
        """`builders` are other nodes' agents."""

        def elsewhere(request: BuildRequest) -> Parcel | None:
            # By its hash, a request goes to the node that may have it cached.
            first = int(key_of(request.model_dump_json()), 16) % len(builders)
            arch = self._station.target.emulated_arch
            for builder in () if request.names_paths else (*builders[first:], *builders[:first]):
                with contextlib.suppress(ray.exceptions.RayError):
                    parcel: Parcel | None = ray.get(builder.build.remote(request, arch))
                    return parcel
            return None

        self._station.builder = replace(self._station.builder, elsewhere=elsewhere)

    def build(self, request: BuildRequest, emulated_arch: str | None) -> Parcel | None:
        return replace(self._station.builder, emulated_arch=emulated_arch).parcel(request)

    def replay(self, experiment: Experiment) -> Replayed:
        return self._station.replay(experiment)

    def time(self, group: Mapping[Experiment, Evidence]) -> dict[Experiment, Replayed]:
        return self._station.time(group)

    def machine(self) -> Machine:
        return self._station.machine()

    def close(self) -> None:
        self._ends.close()
