"""Reads a printed book back, with poppler and pypdf, and lists what a reader would find wrong."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from html import unescape
from urllib.parse import unquote

import pytest
from pypdf import PdfReader

# In points: the height of A4, and the edges of the text on it.
HEIGHT, TOP, FOOT, RIGHT = 842, 62, 791, 538
_FONT = re.compile(r'<fontspec id="(\d+)" size="(-?\d+)" family="(.*?)"')
_RUN = re.compile(
    r'<text top="(-?\d+)" left="(-?\d+)" width="(-?\d+)" height="(-?\d+)" font="(\d+)">(.*?)</text>'
)


def require_poppler():
    if not shutil.which("pdftohtml"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("poppler-utils is not installed")


def letters(text):
    return re.sub(r"[\W_]", "", text.casefold().replace("ﬁ", "fi").replace("ﬂ", "fl"))


@dataclass
class Run:
    text: str
    top: int
    bottom: int
    left: int
    right: int
    size: int
    bold: bool
    maths: bool

    @property
    def middle(self):
        return (self.top + self.bottom) / 2

    @property
    def is_heading(self):
        return self.bold and self.size >= 12 and not self.maths


class Sheet:
    def __init__(self, xml, fonts):
        runs = []
        for *box, font, html in _RUN.findall(xml):
            top, left, width, height = map(int, box)
            size, family = fonts[font]
            text = unescape(re.sub("<.*?>", "", html))
            # MathJax's fonts have no name in the PDF, so poppler gives them its default.
            maths = family == "Times" or "MathJax" in family or "MJX" in family
            bold = "<b>" in html
            runs.append(Run(text, top, top + height, left, left + width, size, bold, maths))
        margins = [run for run in runs if not run.maths and not TOP - 10 < run.middle < FOOT + 10]
        self.body = [run for run in runs if run.text.strip() and run not in margins]
        self.head = "".join(run.text for run in margins if run.top < TOP and run.right < RIGHT - 9)
        self.folio = "".join(r.text for r in margins if r.top > FOOT or r.right >= RIGHT - 9)
        self.text = " ".join(run.text for run in self.body)
        self.headings = " ".join(run.text for run in self.body if run.is_heading)


class Printed:
    """``pages`` holds the sheets by the Arabic number printed on them; ``front``, those before."""

    def __init__(self, path):
        require_poppler()
        command = ["pdftohtml", "-xml", "-i", "-q", "-stdout", "-zoom", "1", path]
        xml = subprocess.check_output(command).decode(errors="replace")
        fonts = {name: (int(size), family) for name, size, family in _FONT.findall(xml)}
        self.sheets = [Sheet(page, fonts) for page in xml.split("<page ")[1:]]
        start = [sheet.folio for sheet in self.sheets].index("1")
        self.front = self.sheets[:start]
        self.pages = dict(enumerate(self.sheets[start:], 1))
        self.text = " ".join(sheet.text for sheet in self.sheets)
        self.reader = PdfReader(path)

    @cached_property
    def places(self):
        """The page and the height of each named destination."""
        numbers = {
            page.indirect_reference: number
            for number, page in enumerate(self.reader.pages, 1 - len(self.front))
        }
        return {
            unquote(name[1:]): (numbers[page], HEIGHT - top)
            for name, (page, _, _, top, _) in self.reader.root_object["/Dests"].items()
        }

    @cached_property
    def contents(self):
        """The title and the page of each line of the contents, and whether it is a chapter."""
        lines, words = [], []
        for run in (run for sheet in self.front[1:] for run in sheet.body):
            if run.right >= RIGHT - 3 and run.text.isdecimal():
                lines.append(("".join(w.text for w in words), int(run.text), words[0].left < 65))
                words = []
            elif not run.maths and run.size in (10, 11):  # not a part, nor the title
                words.append(run)
        return lines

    @cached_property
    def index(self):
        """Each subject's pages."""
        runs = [run for s in self.pages.values() for run in s.body if self._in_index(s, run)]
        text = re.sub(r"\s+", " ", " ".join(run.text for run in runs))
        entries = re.findall(r" ?(.+?)((?: ?, \d+\b(?!/))+)", text)
        return {subject: list(map(int, re.findall(r"\d+", pages))) for subject, pages in entries}

    @staticmethod
    def _in_index(sheet, run):
        is_index = "Index" in (sheet.head, sheet.headings)
        return is_index and run.size == 9 and run.text != "REFERENCE" and not run.maths

    def faults(self):
        """Only the kinds of fault that occur, each with its cases."""
        kinds = {
            "numbers and heads": self._wrong_margins(),
            "contents": self._wrong_contents(),
            "index": self._wrong_index(),
            "stranded headings": self._stranded_headings(),
            "split equations": self._split_equations(),
            "parted captions": self._parted_captions(),
            "dead links": self._dead_links(),
        }
        return {kind: cases for kind, found in kinds.items() if (cases := list(found))}

    def _wrong_margins(self):
        openings = {page: title for title, page, is_chapter in self.contents if is_chapter}
        title = ""
        for number, sheet in self.pages.items():
            title = openings.get(number, title)
            head = "" if number in openings else title
            if (sheet.folio, letters(sheet.head)) != (str(number), letters(head)):
                yield number, sheet.folio, sheet.head

    def _wrong_contents(self):
        for title, page, _ in self.contents:
            if letters(title) not in letters(self.pages[page].headings):
                yield title, page

    def _wrong_index(self):
        for subject, pages in self.index.items():
            names = [letters(name).removesuffix("s") for name in subject.split("(")]
            for page in pages:
                here, after = (
                    letters("".join(run.text for run in self.pages[n].body if not run.maths))
                    for n in (page, page + 1)
                )
                # A term of several words may start on its page and end on the next.
                if not any(name in here + after[: len(name) - 1] for name in names):
                    yield subject, page

    def _stranded_headings(self):
        for number, sheet in self.pages.items():
            # These belong to the heading above them.
            labels = ("easy", "medium", "hard", "A first reading can skip this section.")
            runs = [run for run in sheet.body if not run.maths and run.text not in labels]
            last = max(runs, key=lambda run: run.middle, default=None)
            if last and (last.is_heading or (last.bold and last.text == "Solution")):
                yield number, last.text

    def _split_equations(self):
        for number, sheet in self.pages.items():
            # A tall bracket's middle is a glyph stretched far past the page, and clipped.
            glyphs = [run for run in sheet.body if run.maths and run.bottom - run.top < 100]
            if cut := [run.text for run in glyphs if not TOP < run.middle < FOOT]:
                yield number, cut
        for name, (page, top) in self.places.items():
            if found := re.search(r":equation-(\d+)-(\d+)$", name):
                tag = "({}.{})".format(*found.groups())
                runs = self.pages[page].body
                if not any(tag in r.text and r.top >= top and r.right > RIGHT - 40 for r in runs):
                    yield page, tag

    def _parted_captions(self):
        for name, (page, top) in self.places.items():
            if found := re.search(r":figure-(\d+)-(\d+)$", name):
                label = "Figure {}.{}.".format(*found.groups())
                # The picture lies between the top of the figure and its caption.
                if not any(label in r.text and r.top > top + 30 for r in self.pages[page].body):
                    yield page, label

    def _dead_links(self):
        for page in self.reader.pages:
            for link in page.get("/Annots", []):
                if (name := link.get_object().get("/Dest")) and unquote(
                    name[1:]
                ) not in self.places:
                    yield name
