"""The manual against the code."""

import re
import runpy
from importlib.metadata import version

import pytest
from helpers import ROOT

import sim2real_ros

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_what_the_schemas_say():
    generated = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text() == generated, "run docs/make_reference.py"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_version_is_the_same_everywhere():
    stated = re.search("<version>(.*)</version>", (ROOT / "package.xml").read_text())[1]
    assert stated == sim2real_ros.__version__ == version("sim2real_ros")


def test_every_source_file_that_the_architecture_names_exists():
    page = (ROOT / "docs" / "architecture.md").read_text()
    names = set(re.findall(r"`(\w+/[\w/]+\.py)`", page))
    assert len(names) > 15
    assert [name for name in names if not (ROOT / "sim2real_ros" / name).exists()] == []
