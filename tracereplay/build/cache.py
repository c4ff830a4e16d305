"""A folder of finished things, each under the hash of all that went into it.

An entry is made aside and renamed into place, and renamed away before it is deleted, so a reader
sees all of it or none, whatever is killed when. Contained processes can at most read here.
"""

import contextlib
import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

from tracereplay.model.base import UsageError, sha256

_DEFAULT_CAP = 10 * 10**9
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT]?)B?", re.IGNORECASE)
_OUR_NAME = re.compile(r"(\w+-)*[0-9a-f]{32}|draft-\w+")
_LOCKS, _DRAFTS, _RUNS = "locks", "drafts", "runs"


class Shelf(StrEnum):
    TOOLS = "tools"
    BUILDS = "builds"
    REPLAYS = "replays"


@dataclass(frozen=True)
class Entry:
    shelf: Shelf
    key: str
    size: int
    used_at: float


def key_of(*parts: str) -> str:
    return sha256("\0".join(parts))[:32]


def size_from(variable: str, default: int) -> int:
    """The bytes that an environment variable gives."""
    if not (text := os.environ.get(variable)):
        return default
    size = _SIZE.fullmatch(text.strip())
    if size is None:
        raise UsageError(f"{variable}={text}: expected a size such as 500MB or 10GB")
    return int(float(size[1]) * 1000 ** " KMGT".index(size[2].upper() or " "))


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        chosen = folder or os.environ.get("TRACEREPLAY_CACHE_DIR") or user_cache_path("tracereplay")
        self.folder = Path(chosen).resolve()
        self.cap = size_from("TRACEREPLAY_CACHE_SIZE", _DEFAULT_CAP)

    def shelf(self, name: str) -> Path:
        try:
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from error
        return self.folder / name

    def find(self, shelf: Shelf, key: str) -> Path | None:
        """Finding an entry marks it as used, which keeps it while this run lasts."""
        entry = self.shelf(shelf) / key
        try:
            os.utime(entry)
        except FileNotFoundError:
            return None
        return entry

    def lock(self, shelf: Shelf, key: str) -> FileLock:
        """Held while an entry is made, so that it is made once. A killed holder's lock is free."""
        return FileLock(self.shelf(_LOCKS) / f"{shelf}-{key}")

    def publish(self, shelf: Shelf, key: str, fill: Callable[[Path], object]) -> Path:
        entry = self.shelf(shelf) / key
        with self._draft() as draft:
            fill(draft)
            draft.chmod(0o755)
            try:
                draft.rename(entry)
            except OSError:
                if not entry.is_dir():
                    raise
        return entry

    def discard(self, shelf: Shelf, key: str) -> None:
        with self._draft() as draft, contextlib.suppress(FileNotFoundError):
            (self.folder / shelf / key).rename(draft / key)

    def entries(self) -> list[Entry]:
        found = []
        for shelf in Shelf:
            for path in self._ours(shelf):
                with contextlib.suppress(FileNotFoundError):
                    size = sum(file.stat().st_blocks * 512 for file in (path, *path.rglob("*")))
                    found.append(Entry(shelf, path.name, size, path.stat().st_mtime))
        return found

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Announces a run, so that no other evicts what it uses; trims the cache after it."""
        marker = self.shelf(_RUNS) / uuid4().hex
        lock = FileLock(marker, thread_local=False)
        try:
            lock.acquire()
        except OSError as error:
            raise self._unusable(error) from error
        try:
            yield
        finally:
            lock.release()
            marker.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.trim(self.cap)

    def trim(self, size: int) -> list[Entry]:
        """Evict the least recently used down to `size`, sparing what a live run may be using."""
        spared_from = self._oldest_live_run()
        for litter in (*self._ours(_DRAFTS), *self._ours(_LOCKS)):
            with contextlib.suppress(FileNotFoundError):
                if litter.stat().st_mtime >= spared_from:
                    continue
                if litter.is_dir():
                    shutil.rmtree(litter, ignore_errors=True)
                else:
                    litter.unlink()
        entries = sorted(self.entries(), key=lambda entry: entry.used_at)
        excess, evicted = sum(entry.size for entry in entries) - size, []
        for entry in entries:
            if excess <= 0 or entry.used_at >= spared_from:
                break
            self.discard(entry.shelf, entry.key)
            excess -= entry.size
            evicted.append(entry)
        return evicted

    def _unusable(self, error: OSError) -> UsageError:
        return UsageError(f"the cache folder {self.folder} cannot be used: {error.strerror}")

    def _oldest_live_run(self) -> float:
        starts = [time.time()]
        for marker in self._ours(_RUNS):
            with contextlib.suppress(FileNotFoundError):
                started = marker.stat().st_mtime
                if _is_locked(marker):
                    starts.append(started)
                else:
                    marker.unlink()
        return min(starts)

    def _ours(self, name: str) -> list[Path]:
        """Never another file: `--cache-dir` may have been given a folder that holds some."""
        return [path for path in (self.folder / name).glob("*") if _OUR_NAME.fullmatch(path.name)]

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=self.shelf(_DRAFTS)))
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _is_locked(path: Path) -> bool:
    """Not through FileLock, whose attempt would rewrite the file's time."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
