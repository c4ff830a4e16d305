"""A folder of finished things, each under the hash of all that went into it.

An entry is made aside and renamed into place, so a reader sees all of it or none, whatever is
killed when. Only the main process writes here; contained processes can at most read.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tracereplay.model.base import UsageError, sha256


def default_folder() -> Path:
    return Path(os.environ.get("TRACEREPLAY_CACHE_DIR") or user_cache_path("tracereplay"))


def key_of(*parts: str) -> str:
    return sha256("\0".join(parts))[:32]


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or default_folder()).resolve()

    def shelf(self, kind: str) -> Path:
        try:
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"the cache folder {self.folder} cannot be used: {error.strerror}"
            ) from error
        return self.folder / kind

    def find(self, kind: str, key: str) -> Path | None:
        entry = self.shelf(kind) / key
        return entry if entry.is_dir() else None

    def lock(self, kind: str, key: str) -> FileLock:
        """Held while an entry is made, so that it is made once. A killed holder's lock is free."""
        return FileLock(self.shelf("locks") / f"{kind}-{key}")

    def publish(self, kind: str, key: str, fill: Callable[[Path], object]) -> Path:
        entry = self.shelf(kind) / key
        draft = Path(tempfile.mkdtemp(dir=self.shelf("drafts")))
        try:
            fill(draft)
            draft.chmod(0o755)
            draft.rename(entry)
        except OSError:
            if not entry.is_dir():
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return entry
