"""Makes what is made once per machine: the fast build's kit, the emulator, the recorder."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tracereplay.build import stock
from tracereplay.build.cache import Cache, Shelf, key_of
from tracereplay.build.fast import DeclinedError, kit
from tracereplay.build.fast.kit import Kit, Part
from tracereplay.build.request import BuildOutcome
from tracereplay.build.toolchain import Toolchain
from tracereplay.emulator import library
from tracereplay.model.base import MachineFaultError
from tracereplay.model.progress import Progress
from tracereplay.replay.budget import Budget, cores
from tracereplay.replay.channel import ClosedError
from tracereplay.replay.launcher import Deadline, Launcher
from tracereplay.replay.messages import KIT_FOLDER, KitJob, Recorder

_TIME_LIMIT_S = 900
_PART_BYTES = 5 << 29
_RECORDER_SOURCE = Path(__file__).parents[1] / "worker/launch_recorder.cpp"
_RECORDER = "recorder.so"
_ACTIVITY = "Precompiling torch's headers (once per toolchain, about a minute)"
_EMULATOR_ACTIVITY = "Compiling the GPU emulator (once per toolchain)"


class Outfitter:
    def __init__(
        self,
        launcher: Launcher,
        toolchain: Toolchain,
        cache: Cache,
        budget: Budget,
        arch: str,
        progress: Progress,
    ) -> None:
        self._launcher, self._toolchain, self._cache = launcher, toolchain, cache
        self._budget, self._arch, self._progress = budget, arch, progress
        self._lock = threading.Lock()
        self._kit: Kit | DeclinedError | None = None
        self._met_fault = False
        self._key = key_of(*kit.recipe(), toolchain.model_dump_json())

    def kit(self) -> Kit:
        """Raises DeclinedError where it cannot be made."""
        with self._lock:
            self._kit = self._kit or self._make_kit()
        if isinstance(self._kit, DeclinedError):
            raise DeclinedError(*self._kit.args)
        return self._kit

    def _make_kit(self) -> Kit | DeclinedError:
        if lack := self._toolchain.lack(with_cuda=True):
            return DeclinedError(f"its set-up needs {lack.what}")
        found = {
            part: entry
            for part in Part
            if (entry := self._cache.find(Shelf.TOOLS, f"{part}-{self._key}"))
        }
        if len(found) == len(Part):
            return kit.assemble(found)
        with (
            self._progress.task(_ACTIVITY, len(Part), announce=True) as advance,
            ThreadPoolExecutor(len(Part)) as pool,
        ):
            futures = {part: pool.submit(self._make_part, part) for part in Part}
            for future in futures.values():
                future.add_done_callback(lambda _: advance())
            try:
                return kit.assemble({part: future.result() for part, future in futures.items()})
            except (DeclinedError, ClosedError, MachineFaultError, OSError) as error:
                self._launcher.check_not_cancelled()
                # The first fault is tried again. A disk too small for the kit may do for the rest.
                if isinstance(error, MachineFaultError | OSError) and not self._met_fault:
                    self._met_fault = True
                    raise
                self._progress.warn(
                    f"The fast build is off, because {str(error) or 'its set-up was cut short'}"
                )
                return DeclinedError("its set-up failed")

    def _make_part(self, part: Part) -> Path:
        key = f"{part}-{self._key}"
        with self._cache.lock(Shelf.TOOLS, key):
            if entry := self._cache.find(Shelf.TOOLS, key):
                return entry
            job = KitJob(part=part, toolchain=self._toolchain, arch=self._arch)
            with self._budget.reserve(_PART_BYTES), self._launcher.worker(job) as worker:
                outcome = BuildOutcome.model_validate_json(worker.receive(Deadline(_TIME_LIMIT_S)))
                if outcome.check_machine().declined:
                    raise DeclinedError(outcome.declined)

                def fill(draft: Path) -> None:
                    for path in (worker.scratch / KIT_FOLDER).iterdir():
                        shutil.move(path, draft)

                return self._cache.publish(Shelf.TOOLS, key, fill)

    def emulator(self) -> Path:
        """The library that stands in for CUDA. Raises UnsupportedError where it cannot be made."""

        def fill(draft: Path) -> None:
            library.make(self._toolchain, draft, cores(), self._launcher.group)

        key = "emulator-" + key_of(*library.recipe(), self._toolchain.model_dump_json())
        with self._cache.lock(Shelf.TOOLS, key):
            if entry := self._cache.find(Shelf.TOOLS, key):
                return entry / library.LIBRARY
            with self._progress.task(_EMULATOR_ACTIVITY, 1, announce=True):
                entry = self._cache.publish(Shelf.TOOLS, key, fill)
        return entry / library.LIBRARY

    def recorder(self) -> Recorder | None:
        """The library that sees kernel launches; None where it cannot be had."""
        cxx, cupti = self._toolchain.cxx, self._toolchain.cupti
        if cxx is None or cupti is None:
            return None

        def fill(draft: Path) -> None:
            flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-pipe"]
            command = [str(cxx.path), *flags, str(_RECORDER_SOURCE), "-o", _RECORDER, "-ldl"]
            stock.run(command, draft, self._launcher.group).check_returncode()

        key = "recorder-" + key_of(cxx.version, _RECORDER_SOURCE.read_text(), *library.recipe())
        with self._cache.lock(Shelf.TOOLS, key):
            try:
                entry = self._cache.find(Shelf.TOOLS, key) or self._cache.publish(
                    Shelf.TOOLS, key, fill
                )
            except subprocess.CalledProcessError:
                return None
        return Recorder(library=entry / _RECORDER, cupti=cupti)
