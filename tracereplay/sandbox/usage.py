"""Measures a contained process tree against its policy's limits."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import psutil

from tracereplay.sandbox.policy import Limit, Policy

_MOST_FILES = 50_000
_BLOCK_BYTES = 512
# Not the pages of mapped files, such as torch's libraries, which the kernel can drop.
_OWN_MEMORY = re.compile(rb"^Rss(?:Anon|Shmem):\s+(\d+) kB", re.MULTILINE)


def passed_limit(policy: Policy) -> Limit | None:
    """For all descendants of this process."""
    tree = [Path("/proc", str(each.pid)) for each in psutil.Process().children(recursive=True)]
    if len(tree) > policy.processes:
        return "processes"
    if sum(map(_memory_bytes, tree)) > policy.memory_bytes:
        return "memory"
    return "disk" if _writes_too_much(tree, policy) else None


def _memory_bytes(process: Path) -> int:
    try:
        return 1024 * sum(map(int, _OWN_MEMORY.findall((process / "status").read_bytes())))
    except OSError:
        return 0


def _writes_too_much(tree: list[Path], policy: Policy) -> bool:
    sizes: dict[tuple[int, int], int] = {}
    try:
        for file in chain(_files_under(policy.scratch), *map(_open_files, tree)):
            sizes[file.st_dev, file.st_ino] = file.st_blocks * _BLOCK_BYTES
            if len(sizes) > _MOST_FILES:
                return True
    except OSError:
        return True  # A folder that cannot be looked into could hold anything.
    return sum(sizes.values()) > policy.disk_bytes


def _files_under(folder: Path) -> Iterator[os.stat_result]:
    waiting = [str(folder)]
    while waiting:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(waiting.pop())):
                with contextlib.suppress(FileNotFoundError):
                    yield entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _open_files(process: Path) -> Iterator[os.stat_result]:
    """A file takes room without a name in the folder if it is deleted, moved or only in memory."""
    with contextlib.suppress(OSError):
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                file, is_written = descriptor.stat(), descriptor.lstat().st_mode & stat.S_IWUSR
                if stat.S_ISREG(file.st_mode) and (is_written or not file.st_nlink):
                    yield file
