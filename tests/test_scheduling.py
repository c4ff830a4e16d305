"""Sharing GPUs and memory among attempts."""

import threading
from contextlib import ExitStack

from tracereplay.replay.budget import Budget
from tracereplay.replay.gpus import Gpu, GpuPool


def pool_of(*ids):
    return GpuPool([Gpu(id=each, name="a GPU", arch="9.0", driver_cuda=13) for each in ids])


def started(function):
    """An event that is set once `function` has returned, in a thread of its own."""
    done = threading.Event()
    threading.Thread(target=lambda: (function(), done.set()), daemon=True).start()
    return done


def test_every_gpu_is_used():
    pool = pool_of("a", "b")
    with ExitStack() as stack:
        assert [stack.enter_context(pool.lease(alone=False)).gpu.id for _ in range(4)] == [*"abab"]


def test_a_shared_gpu_slows_the_clock_and_a_retry_waits_to_be_alone():
    pool = pool_of("a")
    with (
        pool.lease(alone=False) as one,
        pool.lease(alone=False) as two,
        pool.lease(alone=True) as retry,
    ):
        one.acquire()
        two.acquire()
        assert one.share() == 0.5
        has_gpu = started(retry.acquire)
        one.release()
        assert not has_gpu.wait(0.1)
        two.release()
        assert has_gpu.wait(10)


def test_a_build_waits_for_memory_but_one_too_large_still_runs():
    budget = Budget(slots=4, memory=10)
    with ExitStack() as large:
        with budget.reserve(6):
            admitted = started(lambda: large.enter_context(budget.reserve(99)))
            assert not admitted.wait(0.1)
        assert admitted.wait(10)
