"""Every committed deck keeps the conventions of docs/writing-a-lecture.md."""

import re

import pytest

from tools import contents
from tools.exhibits import Exhibits
from tools.lectures import read_lecture
from tools.project import Project

BOOK = Project()
EXHIBITS = Exhibits(BOOK)
DECKS = [*(path.stem for path in BOOK.chapters()), "one-lecture"]


@pytest.fixture(params=DECKS, scope="module")
def lecture(request):
    return read_lecture(BOOK.lectures / f"{request.param}.md", EXHIBITS)


def test_a_deck_has_its_chapters_title_and_a_lectures_length(lecture):
    if lecture.name[:2].isdecimal():
        assert lecture.opening.title == contents.title(EXHIBITS.notebooks[int(lecture.name[:2])])
    titles = [slide.title for slide in lecture.slides]
    assert len(set(titles)) == len(titles) >= 15


def test_a_slide_has_few_words_and_plain_notes(lecture):
    for slide in [lecture.opening, *lecture.slides]:
        own = " ".join(part for part in slide.parts if isinstance(part, str))
        words = re.findall(r"[^\W\d_][\w'’-]*", re.sub(r"(?s)\$\$.*?\$\$|\$.*?\$", " x ", own))
        assert len(words) <= 60, slide.title
        assert not re.search(r"\bplt\.|claims\.check", own), slide.title
        assert len(slide.notes.split()) >= 12 and "$" not in slide.notes, slide.title
