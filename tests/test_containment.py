"""What a submission can reach, tried on files and a server that the test sets up."""

import socket

import psutil
import pytest

from tests.support import plain_model
from tracereplay.sandbox.policy import Layer
from tracereplay.sandbox.probe import available_layers

pytestmark = pytest.mark.skipif(
    Layer.NAMESPACES not in available_layers(), reason="needs user namespaces"
)


def test_a_submission_is_kept_to_its_folder(diagnose, tmp_path, monkeypatch, cache_dir):
    (tmp_path / "secret").write_text("key")
    monkeypatch.setenv("SAMPLE_API_KEY", "key")
    with socket.create_server(("127.0.0.1", 0)) as server:
        actions = {
            "environment": "import os; os.environ['SAMPLE_API_KEY']",
            "read": f"open({str(tmp_path / 'secret')!r})",
            "write": f"open({str(tmp_path / 'new')!r}, 'w')",
            "cache": f"open({str(cache_dir / 'builds/new')!r}, 'w')",
            "network": f"import socket; socket.create_connection({server.getsockname()}, 2)",
            "own folder": "open('note', 'w'); open('/tmp/note', 'w')",
            "daemon": (
                "import subprocess; subprocess.Popen(['sleep', '61.25'], start_new_session=True)"
            ),
        }
        codes = {
            name: plain_model("return x", f"{action}\nraise ValueError('done')")
            for name, action in actions.items()
        }
        results = diagnose(codes, depth="build")
    done = {
        name
        for name, result in results.items()
        if any("ValueError: done" in each.message for each in result.findings)
    }
    assert done == {"own folder", "daemon"}
    assert not [
        each
        for each in psutil.process_iter(["cmdline"])
        if each.info["cmdline"] == ["sleep", "61.25"]
    ]
