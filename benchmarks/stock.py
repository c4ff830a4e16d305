"""Times the first stock `load_inline` of one submission, in a fresh and contained process.

Usage: python stock.py SUBMISSION.py
"""

import json
import os
import resource
import runpy
import sys
import tempfile
from pathlib import Path

from tracereplay.build.fast.kit import sample_request
from tracereplay.build.stock import prepare_environment
from tracereplay.build.toolchain import discover
from tracereplay.sandbox.policy import Policy
from tracereplay.sandbox.probe import available_layers
from tracereplay.sandbox.supervisor import supervise

ARCH = "9.0"


def cpu_s():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(load):
    def wrapper(*arguments, **keywords):
        before, error = cpu_s(), None
        try:
            load(*arguments, **keywords)
        except Exception as failure:  # noqa: BLE001 - any failure is the answer
            error = str(failure)[-300:]
        print("\n" + json.dumps({"cpu_s": cpu_s() - before, "error": error}), flush=True)
        os._exit(0)

    return wrapper


def build(submission, tools):
    scratch = Path.cwd()
    kept = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    os.environ.clear()
    os.environ.update(kept, HOME=str(scratch), TMPDIR=str(scratch / "tmp"), MAX_JOBS="1")
    os.environ.update(CUDA_HOME=str(tools.toolkit.home), CUDA_VISIBLE_DEVICES="")
    os.environ["PATH"] = f"{tools.ninja.parent}:/usr/local/bin:/usr/bin:/bin"
    tempfile.tempdir = None
    prepare_environment(tools, sample_request(ARCH), scratch)

    import torch
    from torch.utils import cpp_extension

    torch.cuda.is_available = lambda: True
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    cpp_extension.load_inline = timed(cpp_extension.load_inline)
    cpp_extension.load = timed(cpp_extension.load)
    runpy.run_path(str(submission))


def main():
    submission, tools = Path(sys.argv[1]).resolve(), discover()
    never_readable, kept_open = os.pipe()
    with tempfile.TemporaryDirectory() as scratch:
        policy = Policy(
            scratch=Path(scratch),
            readable=(submission, Path(sys.prefix), Path(sys.base_prefix), *tools.folders),
            layers=available_layers(),
            memory_bytes=16 << 30,
        )
        ended = supervise(
            lambda: build(submission, tools), policy, never_readable, os.dup(kept_open)
        )
    print(ended.output.strip())


if __name__ == "__main__":
    main()
