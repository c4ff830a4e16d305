"""The ways of installing, each used from outside the checkout; and machines that lack a tool."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLES, cli, works


def module(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True, capture_output=True)


def install(what, folder):
    """Its dependencies are those of this environment."""
    flags = ["--no-deps", "--no-build-isolation", "--no-compile", "--no-index"]
    module("pip", "install", *flags, "--target", folder, what)
    return folder


def files_in(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in files if path.is_file()}


def output_of(site, *arguments):
    return subprocess.check_output(
        [site / "bin/tracereplay", *arguments],
        env=os.environ | {"PYTHONPATH": str(site)},
        cwd=site.parent,
        text=True,
    )


def test_a_wheel_built_from_the_sdist(tmp_path):
    module("build", "--no-isolation", "--outdir", tmp_path, ROOT)
    site = install(next(tmp_path.glob("*.whl")), tmp_path / "site")
    grammars = {"grammars" / path for path in files_in(ROOT / "grammars")}
    assert files_in(site / "tracereplay") == files_in(ROOT / "tracereplay") | grammars
    assert "format.markdown_fence" in output_of(site, "diagnose", SAMPLES, "--depth", "static")
    # It was the installed copy that answered, and not the checkout.
    (site / "tracereplay/grammars/turn_log.lark").write_text("?")
    with pytest.raises(subprocess.CalledProcessError):
        output_of(site, "diagnose", SAMPLES, "--depth", "static")


@pytest.mark.skipif(
    not works("git", "-C", ROOT, "rev-parse", "HEAD"), reason="needs a git checkout"
)
def test_from_git(tmp_path):
    site = install(f"git+file://{ROOT}", tmp_path / "site")
    assert {".lark", ".h", ".cpp", ".html", ".toml"} <= {each.suffix for each in files_in(site)}
    assert "format.markdown_fence" in output_of(site, "diagnose", SAMPLES, "--depth", "static")


@pytest.mark.parametrize(
    ("lack", "mend"), [("g++", "apt install g++"), ("a CUDA build of torch", "pip install")]
)
def test_without_a_tool_static_diagnosis_works_and_doctor_gives_the_mend(tmp_path, lack, mend):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.13.0+cpu'\ncuda = None\n")
    without = {"PATH": str(tmp_path), "CXX": ""} if lack == "g++" else {"PYTHONPATH": str(tmp_path)}
    told = cli("doctor", env=os.environ | without).stdout
    assert mend in told.partition(f"needs {lack}")[2].splitlines()[1]
    assert f"--depth build: needs {lack}" in told
    assert (
        "4 fail" in cli("diagnose", SAMPLES, "--depth", "static", env=os.environ | without).stdout
    )
