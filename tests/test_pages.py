"""The pages written by hand stay true to the library."""

import doctest
import re
from pathlib import Path

import pytest

import ntk_utils

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "book/welcome.md",
        "book/background.md",
        "book/neural-tangents.md",
        "docs/gpu.md",
        "docs/pytorch.md",
    ],
)
def test_examples_run(page):
    result = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert result.attempted > 0
    assert result.failed == 0


def test_the_reference_lists_every_public_name():
    page = (ROOT / "book/reference.md").read_text(encoding="utf-8")
    listed = re.findall(r"auto(?:class|function|exception):: (\w+)$", page, re.MULTILINE)
    assert sorted(listed) == sorted({*ntk_utils.__all__, *ntk_utils.predict.__all__})


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", re.sub(r"`[^`]*`", "", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_map_of_chapters_and_the_syllabi_agree_with_the_table_of_needs():
    page = (ROOT / "book/teaching.md").read_text("utf-8")

    def rows(heading):
        section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        return [line.split("|")[1:-1] for line in re.findall(r"(?m)^\| \d.*", section)]

    def numbers(text):
        return [int(number) for number in re.findall(r"\d+", text)]

    needs = {1: set()}
    for chapter, text in rows("What depends on what"):
        direct = numbers(text.partition(";")[0])
        needs[int(chapter)] = set(direct).union(*(needs[one] for one in direct))
    assert len(needs) == len(list(ROOT.glob("notebooks/*.ipynb")))

    arrows = re.findall(r'data-needs="(.*?)"', (ROOT / "book/chapter-map.inc").read_text("utf-8"))
    assert sorted(map(numbers, arrows)) == sorted(
        [earlier, chapter]
        for chapter, all_needed in needs.items()
        for earlier in all_needed.difference(*(needs[one] for one in all_needed))
    )
    for course in list(zip(*rows("A full term"), strict=True))[1:]:
        order = numbers(" ".join(course))
        assert all(needs[chapter] <= set(order[:place]) for place, chapter in enumerate(order))
