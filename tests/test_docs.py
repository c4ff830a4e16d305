"""What a test can keep true of the manual."""

import re

import pytest
from typer.main import get_command

from tests.support import ROOT, cli
from tracereplay.cli import app

PAGES = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("sample_*/README.md"), ROOT / "README.md"])


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    flags = [
        {*parameter.opts, *parameter.secondary_opts}
        for command in get_command(app).commands.values()
        for parameter in command.params
        if parameter.opts[0].startswith("--")
    ]
    assert len(flags) > 20
    assert [names for names in flags if not any(name in manual for name in names)] == []


def test_the_categories_page_is_current():
    assert cli("categories", "--markdown").stdout == (ROOT / "docs/categories.md").read_text()
