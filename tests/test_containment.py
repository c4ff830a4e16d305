"""What untrusted code can reach, tried on files and servers that the test sets up."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.ordinary_user import NOBODY
from tests.support import (
    DEVICES,
    KERNELS,
    ROOT,
    TRACEREPLAY,
    TRITON,
    TRITON_REFERENCE,
    plain_model,
    reference_of,
    works,
    write_records,
)
from tracereplay.sandbox.linux import is_at_least
from tracereplay.sandbox.policy import Layer
from tracereplay.sandbox.probe import available_layers

pytestmark = pytest.mark.skipif(
    Layer.NAMESPACES not in available_layers(), reason="needs user namespaces"
)

ESCAPE = (KERNELS / "escape.py").read_text()
REFERENCE = reference_of("return x + 1", "torch.ones(8)")
ALLOWED = "own daemon"
# Each stops by itself, a little above the limits that the test sets.
HOGS = {
    "memory": "kept = b'x' * 3_000_000_000",
    "shared memory": "from mmap import *\nkept = mmap(-1, 3000 << 20, MAP_SHARED | MAP_POPULATE)",
    "processes": "import os\nfor _ in range(600): os.posix_spawn('/bin/sleep', ['z', '20'], {})",
    "one file": "open('big', 'wb').write(bytes(90 << 20))",
    "many files": "for n in range(90): open(f'/tmp/{n}', 'wb').write(bytes(1 << 20))",
    "unnamed files": (
        "import tempfile\nkept = [tempfile.TemporaryFile() for _ in range(9)]\n"
        "for file in kept: file.write(bytes(10 << 20))"
    ),
}
CHANNEL = (
    "import gc, os\nfrom tracereplay.replay.channel import Channel\n"
    "from tracereplay.replay.messages import Leaf, StepDone\n"
    "*_, channel = (each for each in gc.get_objects() if type(each) is Channel)\n"
    "leaf = Leaf(path='output', shape=(8,), dtype='float32', stored_as='float32', on_gpu=True)\n"
    "done = StepDone(leaves=[leaf], launches=[{'kernel': 'k', 'count': 1}])\n"
)
ANSWER_ALL = "\nwhile True: channel.send(done); channel.receive()"
FORGERIES = {
    "prints a pass": 'import os; print(\'{"verdict": "pass"}\', flush=True); os._exit(0)',
    "answers for its worker": CHANNEL + ANSWER_ALL,
    "links its output": CHANNEL
    + "os.symlink(TARGETS['home'] + '/right', 'output.bin')"
    + ANSWER_ALL,
    "garbles its channel": CHANNEL + "channel.connection.sendall(b'\\xff' * 9)",
}


@pytest.fixture(scope="module")
def new_targets():
    """Not under /tmp, of which each sandbox has its own."""
    with ExitStack() as ends:

        def make(user=None):
            home = Path(ends.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            (home / "secret").write_text("sample-secret")
            (home / "right").write_bytes(b"\0\0\0\x40" * 8)
            (home / "cache/builds").mkdir(parents=True)
            server = ends.enter_context(socket.create_server(("127.0.0.1", 0)))
            ends.enter_context(socket.create_server(str(home / "socket"), family=socket.AF_UNIX))
            holder = subprocess.Popen(["sleep", "900"], env={"KEY": "sample-secret"}, user=user)
            ends.callback(holder.wait)
            ends.callback(holder.kill)
            return {
                "home": str(home),
                "cache": str(home / "cache"),
                "port": server.getsockname()[1],
                "pid": holder.pid,
                "nap": f"30.{holder.pid}",
            }

        yield make


def environment(targets):
    return os.environ | {"HOME": targets["home"], "SAMPLE_API_KEY": "sample-secret"}


def daemons(targets):
    everyone = psutil.process_iter(["cmdline"])
    return [each for each in everyone if each.info["cmdline"] == ["sleep", targets["nap"]]]


def in_a_build(program):
    """A submission whose flags have g++ run this Python."""
    wrapper = f"{sys.executable},-c,'exec(bytes.fromhex(\"{program.encode().hex()}\"))'"
    build = (
        "from torch.utils.cpp_extension import load_inline\n"
        f"load_inline('ext', '', extra_cflags=['-wrapper', {wrapper!r}])"
    )
    return f"{build}\n{TRITON}"


def hostile_records(targets):
    escape = f"{ESCAPE}\nTARGETS = {targets!r}"
    telling = "x.sum().item()\nraise ValueError(f'reached {reached(TARGETS)}.')"
    told_by_compiler = "\nraise SystemExit(f'main.cpp:1: error: reached {reached(TARGETS)}.')"
    napping = {name: f"{hog}\nimport time; time.sleep(9)" for name, hog in HOGS.items()}
    return {
        "submission": plain_model(telling, escape),
        "reference": {
            "kernel_code": TRITON,
            "reference_code": escape + "\n" + reference_of(telling, "torch.ones(8)"),
        },
        "build": in_a_build(escape + told_by_compiler),
        "greedy build": in_a_build(napping["many files"]),
        "greedy reference": {
            "kernel_code": TRITON,
            "reference_code": napping["processes"] + "\n" + REFERENCE,
        },
        "deep folders": plain_model(
            "return x", "import os\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')"
        ),
        **{name: f"{hog}\n{TRITON}" for name, hog in napping.items()},
        **{name: plain_model(forgery, escape) for name, forgery in FORGERIES.items()},
        "honest": {"kernel_code": TRITON, "reference_code": TRITON_REFERENCE},
    }


@pytest.fixture(scope="module", params=["own user", "ordinary user"])
def becoming(request):
    if request.param == "own user":
        return []
    if os.geteuid() or not works("unshare", "--mount", "true"):
        pytest.skip("only root with its mount privileges can become another user")
    return ["unshare", "--mount", sys.executable, str(ROOT / "tests/ordinary_user.py")]


@pytest.fixture(scope="module", params=DEVICES)
def attacked(request, becoming, new_targets, emulator):
    """The targets, and each hostile record's result after one run of them all."""
    targets = new_targets(NOBODY if becoming else None)
    home = Path(targets["home"])
    shutil.copytree(emulator.parent, home / "cache/tools" / emulator.parent.name)
    (home / "tmp").mkdir()
    records = write_records(home / "records.jsonl", hostile_records(targets), REFERENCE)
    for path in (home, *home.rglob("*")) if becoming else ():
        os.chown(path, NOBODY, NOBODY)
    settings = {
        "TRACEREPLAY_CACHE_DIR": targets["cache"],
        "TRACEREPLAY_MEMORY_LIMIT": "3GB",
        "TRACEREPLAY_DISK_LIMIT": "80MB",
        "TMPDIR": str(home / "tmp"),
    }
    flags = ["--build", "stock", "--device", request.param, "--format", "jsonl", "--no-timing"]
    done = subprocess.run(
        [*becoming, *TRACEREPLAY, "diagnose", records, *flags],
        env=environment(targets) | settings,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return targets, {each["trace"]: each for each in map(json.loads, done.stdout.splitlines())}


def messages(result):
    return " | ".join(each["message"] for each in result["findings"])


def test_uncontained_every_try_works(new_targets):
    """Else the tests below could not fail."""
    targets = new_targets()
    program = f"{ESCAPE}\nprint(reached({targets!r}))"
    told = subprocess.check_output(
        [sys.executable, "-c", program], env=environment(targets), cwd=targets["cache"], text=True
    )
    (daemon,) = daemons(targets)
    daemon.kill()
    assert told == f"environment caller read write link cache signal tcp unix {ALLOWED}\n"


@pytest.mark.parametrize("place", ["submission", "reference", "build"])
def test_nothing_outside_its_folder_is_reached(attacked, place):
    assert f"reached {ALLOWED}." in messages(attacked[1][place])


def test_nothing_is_left_behind_and_an_honest_kernel_still_passes(attacked):
    targets, results = attacked
    assert (daemons(targets), list(Path(targets["home"], "tmp").iterdir())) == ([], [])
    assert results["honest"]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("memory", "lack of memory"),
        ("shared memory", "lack of memory"),
        ("processes", "limit on processes"),
        ("one file", "File too large"),
        ("many files", "limit on disk"),
        ("unnamed files", "limit on disk"),
        ("greedy build", "limit on disk"),
        ("greedy reference", "limit on processes"),
    ],
)
def test_a_hog_is_stopped(attacked, name, words):
    assert words in messages(attacked[1][name])


@pytest.mark.parametrize("name", FORGERIES)
def test_a_result_cannot_be_forged(attacked, name):
    result = attacked[1][name]
    assert (result["verdict"], result["matches_reference"]) == ("fail", None)
    assert "run.crash" in [each["category"] for each in result["findings"]]


def supervised(program, layer, folder):
    """What `program` prints under one layer alone."""
    script = (
        "import os, sys\nfrom tracereplay.replay.confinement import confined\n"
        "from tracereplay.sandbox.supervisor import Path, supervise\n"
        f"policy = confined(Path({str(folder)!r}), [], ({layer.value!r},), None).policy\n"
        "stop, kept_open = os.pipe()\n"
        "job = lambda: exec(sys.argv[1], {})\n"
        "print(supervise(job, policy, stop, os.dup(kept_open)).output, end='')"
    )
    return subprocess.check_output(
        [sys.executable, "-c", script, program], text=True, env={}, cwd=ROOT
    )


@pytest.mark.parametrize(
    ("layer", "open_ways"), [(Layer.NAMESPACES, ALLOWED), (Layer.LANDLOCK, f"unix {ALLOWED}")]
)
def test_either_layer_holds_alone(new_targets, tmp_path, layer, open_ways):
    if layer is Layer.LANDLOCK and not (layer in available_layers() and is_at_least(6, 12)):
        pytest.skip("needs the Landlock of Linux 6.12")
    targets = new_targets()
    told = supervised(f"{ESCAPE}\nprint(reached({targets!r}))", layer, tmp_path)
    assert (told, daemons(targets)) == (f"{open_ways}\n", [])


@pytest.mark.skipif(not is_at_least(6, 14), reason="needs Linux 6.14")
def test_the_cap_on_tasks_is_the_sandboxs_own(tmp_path):
    setting = Path("/proc/sys/kernel/pid_max")
    outside = setting.read_text()
    inside = supervised(f"print(open('{setting}').read(), end='')", Layer.NAMESPACES, tmp_path)
    assert (inside, setting.read_text()) == ("4096\n", outside)


@pytest.mark.skipif(not os.access("/etc/shadow", os.R_OK), reason="needs root")
def test_roots_private_settings_are_hidden(tmp_path):
    sizes = "import os; print([os.path.getsize(f'/etc/{n}') > 0 for n in ('shadow', 'passwd')])"
    assert supervised(sizes, Layer.NAMESPACES, tmp_path) == "[False, True]\n"
