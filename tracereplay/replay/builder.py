"""Builds what submissions ask for: contained, once per content, and within the machine's memory."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

from tracereplay.build.cache import Cache, key_of
from tracereplay.build.obstacles import obstacle_in
from tracereplay.build.request import BuildOutcome, BuildRequest
from tracereplay.build.toolchain import Toolchain
from tracereplay.model.category import Category
from tracereplay.model.trace import Flaw
from tracereplay.replay.channel import ClosedError, GarbledError
from tracereplay.replay.files import open_untrusted
from tracereplay.replay.launcher import Deadline, Launcher, memory_bytes
from tracereplay.replay.messages import BuildJob, Recorder
from tracereplay.version import __version__

BUILDS = "builds"
_TOOLS = "tools"
_LIBRARY, _OUTCOME = "extension.so", "outcome.json"
_TIME_LIMIT_S = 1800
_MEMORY_PER_BUILD = 4 << 30
_RECORDER_SOURCE = Path(__file__).parents[1] / "worker/launch_recorder.cpp"


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Builder:
    def __init__(self, launcher: Launcher, toolchain: Toolchain, cache: Cache) -> None:
        self._launcher, self._toolchain, self._cache = launcher, toolchain, cache
        self._slots = threading.Semaphore(max(1, min(cores(), memory_bytes() // _MEMORY_PER_BUILD)))

    def build(self, request: BuildRequest) -> BuildOutcome:
        if lack := self._toolchain.lack(with_cuda=request.with_cuda):
            return _obstacle(Category.MISSING_TOOL, f"building needs {lack.what}: {lack.mend}")
        key = key_of(__version__, self._toolchain.model_dump_json(), request.model_dump_json())
        with self._cache.lock(BUILDS, key):
            if entry := self._cache.find(BUILDS, key):
                return _cached(entry)
            with self._slots:
                return self._build(request, key)

    def _build(self, request: BuildRequest, key: str) -> BuildOutcome:
        with self._launcher.worker(BuildJob(request=request, toolchain=self._toolchain)) as worker:
            try:
                outcome = BuildOutcome.model_validate_json(worker.receive(Deadline(_TIME_LIMIT_S)))
            except TimeoutError:
                return _obstacle(Category.UNSUPPORTED, f"the build took over {_TIME_LIMIT_S} s")
            except (ClosedError, GarbledError):
                ended = worker.end(exiting=True)
                cause = (
                    f"it passed the limit on {ended.limit}"
                    if ended.limit
                    else ended.output.strip()[-300:]
                )
                return _obstacle(Category.UNSUPPORTED, f"the build was cut short: {cause}")
            worker.end()
            # What the machine lacks today it may have tomorrow, so that is never cached.
            if outcome.error and (obstacle := obstacle_in(outcome.error)):
                return BuildOutcome(obstacle=obstacle)

            def fill(draft: Path) -> None:
                (draft / _OUTCOME).write_text(outcome.model_dump_json(exclude={"library"}))
                if outcome.error is None:
                    with (
                        open_untrusted(worker.scratch / f"{request.name}.so") as built,
                        (draft / _LIBRARY).open("wb") as copy,
                    ):
                        shutil.copyfileobj(built, copy)

            try:
                return _cached(self._cache.publish(BUILDS, key, fill))
            except OSError as error:
                return _obstacle(
                    Category.UNSUPPORTED, f"the build could not be cached: {error.strerror}"
                )

    def recorder(self) -> Recorder | None:
        """The library that sees kernel launches, built once; None where that cannot be done."""
        cxx, cupti = self._toolchain.cxx, self._toolchain.cupti
        if cxx is None or cupti is None:
            return None

        def fill(draft: Path) -> None:
            flags = ["-std=c++17", "-O1", "-shared", "-fPIC"]
            command = [
                str(cxx.path),
                *flags,
                str(_RECORDER_SOURCE),
                "-o",
                str(draft / _LIBRARY),
                "-ldl",
            ]
            subprocess.run(command, check=True, capture_output=True)

        key = key_of(cxx.version, _RECORDER_SOURCE.read_text())
        with self._cache.lock(_TOOLS, key):
            try:
                entry = self._cache.find(_TOOLS, key) or self._cache.publish(_TOOLS, key, fill)
            except subprocess.CalledProcessError:
                return None
        return Recorder(library=entry / _LIBRARY, cupti=cupti)


def _cached(entry: Path) -> BuildOutcome:
    outcome = BuildOutcome.model_validate_json((entry / _OUTCOME).read_bytes())
    return outcome if outcome.error else outcome.model_copy(update={"library": entry / _LIBRARY})


def _obstacle(category: Category, message: str) -> BuildOutcome:
    return BuildOutcome(obstacle=Flaw(category=category, message=message))
