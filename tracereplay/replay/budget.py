"""Lets builds run side by side, as far as the cores and the memory go."""

import contextlib
import os
import threading
from collections.abc import Iterator

from tracereplay.replay.confinement import memory_bytes

_MEMORY_SHARE = 0.7


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Budget:
    def __init__(self, slots: int | None = None, memory: int | None = None) -> None:
        self._free_slots = self._slots = slots or cores()
        self._free_bytes = memory or int(memory_bytes() * _MEMORY_SHARE)
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """A job larger than the whole budget still runs, alone."""
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._free_slots == self._slots
                    or (self._free_slots and size <= self._free_bytes)
                )
            )
            self._free_slots -= 1
            self._free_bytes -= size
        try:
            yield
        finally:
            with self._changed:
                self._free_slots += 1
                self._free_bytes += size
                self._changed.notify_all()
