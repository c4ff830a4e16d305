"""Paths, kernels and log builders that the tests share."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from unittest import mock

import pytest

from tracereplay.build.request import BuildOutcome
from tracereplay.model.trace import Flaw
from tracereplay.replay.builder import Builder

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_traces"
KERNELS = ROOT / "tests/kernels"
SHARED = Path(os.environ.get("TRACEREPLAY_SHARED", ROOT.parent / "shared"))
TRACEREPLAY = [sys.executable, "-m", "tracereplay"]

ON_GPU = pytest.param("cuda", marks=pytest.mark.gpu)
DEVICES = ["cpu", ON_GPU]

SWISH = (KERNELS / "swish.py").read_text()
SWISH_REFERENCE = (KERNELS / "swish_reference.py").read_text()
TRITON = (KERNELS / "softmax_triton.py").read_text()
TRITON_REFERENCE = (KERNELS / "softmax_reference.py").read_text()
HOSTILE = (
    "=1+1\x1b[2J[bold]\u202e</script><img src=x onerror=alert(1)>|**b** [a](http://x) `c`\uffff]]>"
)
PYTORCH_ANSWER = "return x * torch.sigmoid(x)"


def edit(code, old, new):
    assert old in code
    return code.replace(old, new)


def with_forward(body, code=SWISH):
    return edit(code, "        return extension.swish(x)", textwrap.indent(body, " " * 8))


def plain_model(body, before="", name="ModelNew"):
    forward = textwrap.indent(body, " " * 8)
    return (
        f"import torch\n{before}\nclass {name}(torch.nn.Module):\n    def forward(self, "
        f"x):\n{forward}\n"
    )


def line_of(code, text):
    return code[: code.index(text)].count("\n") + 1


def turn(
    number, code=None, result=None, *, tool="submit_kernel", final=True, reasoning="Thinking."
):
    """One turn in the scraped form, but with its white space intact."""
    tools_s = 20.0 if result else 0.0
    text = f"turn {number}{tools_s + 10}s turn · 10.0s LLM · {tools_s}s tools"
    text += f"{' · FINAL' if final else ''}\nreasoning\n{reasoning}\n"
    if code is not None:
        arguments = code if isinstance(code, dict) else {"kernel_code": code}
        text += f"call → {tool}\ncall{tool}\n{json.dumps(arguments, indent=2)}\n"
    if result:
        status = "ok" if "PASSED" in result else "fail"
        text += f"result ← {tool} ({status})\n{status}{tool}\n{result}\n"
    return text


def cli(*arguments, **keywords):
    command = [*TRACEREPLAY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)


def works(*command):
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


def wait_until(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def write_records(path, submissions, reference=None):
    """Of named submissions. A value is the code, or a whole record."""
    records = (
        {"id": name, "reference_code": reference}
        | (each if isinstance(each, dict) else {"kernel_code": each})
        for name, each in submissions.items()
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def hostile_log(folder):
    """A folder of logs with markup, escapes and a formula wherever text can go."""
    logs = folder / "logs"
    logs.mkdir()
    code = f"x = ) # {HOSTILE}"
    record = dict.fromkeys(("id", "model", "problem"), HOSTILE) | {"kernel_code": code}
    (logs / "records.jsonl").write_text(json.dumps(record))
    (logs / "turns.txt").write_text(turn(1, code, HOSTILE, reasoning=HOSTILE))
    return logs


def reference_of(body, inputs):
    makers = f"def get_inputs(): return [{inputs}]\ndef get_init_inputs(): return []\n"
    return plain_model(body, name="Model") + makers


def extension_of(name, signature, **flags):
    """Python that builds one of tests/kernels/emulated, as `extension`."""
    source = (KERNELS / "emulated" / name).read_text()
    return (
        "from torch.utils.cpp_extension import load_inline\n"
        f'source = r"""{source}"""\n'
        f"extension = load_inline('ext', {signature!r}, source, functions='run', **{flags!r})\n"
    )


def without_stock_builds():
    """Stops where the stock build would take over, which is minutes each time."""
    run = Builder._run

    def run_unless_stock(builder, job, key, before):
        if job.kit:
            return run(builder, job, key, before)
        return BuildOutcome(
            obstacle=Flaw(category="environment.unsupported", message=before.declined)
        )

    return mock.patch.object(Builder, "_run", run_unless_stock)
