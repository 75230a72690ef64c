"""The printed book, read back from the PDF of the miniature with a long second chapter."""

import re
import shutil

import pytest
import yaml
from miniature import ANSWERS, cubes, make_book, require_chromium, text, write_chapter
from printed import Printed, letters, require_poppler

from tools import cache
from tools.errors import BookError
from tools.pdf import write_pdf
from tools.print_contents import name_chapters
from tools.site import build_site

SECTIONS = range(1, 19)
TITLE = "2. Cubes, “roots” & <b> \\ more"
PAGES = {
    "glossary": "# Glossary\n\nAside\n: A remark.\n\nCube root\n: An inverse.\n\nTower\n: A stack.",
    "subject-index": "# Index\n\nA number is a chapter.\n\n```{subject-index} glossary.md\n```",
    "notation": '# Notation\n\n$x$ is a number.\n\n<p class="ntk-screen-only">Click here.</p>\n\n'
    "<label>Tick <input type='checkbox'></label> <button>Press</button>",
}


def long_chapter():
    """Sections of growing length, so that headings and tall equations meet the foot of a page."""
    chapter = [text('# 2. Cubes, "roots" & \\<b> \\\\ more'), *cubes()[1:]]
    for n in SECTIONS:
        rows = r" \\ ".join([rf"\text{{top{n}x}}", *[r"\dfrac ab"] * 4, rf"\text{{foot{n}x}}"])
        tall = rf"\left(\begin{{matrix}} {rows} \end{{matrix}}\right) \tag{{2.{n}}}"
        chapter.append(text(f"## Step {n} of $n$\n\n" + "Filler.\n\n" * n + f"$$\n{tall}\n$$"))
    return [
        *chapter,
        text("## Roots\n\n" + "Filler.\n\n" * 45 + "Only now a cube\nroot, as in (1.1)."),
        text("Filler.\n\n" * 45 + "The *cube root* undoes a cube."),
        text("**Background: towers.** They are tall."),
        text("**Theorem 2.1 (Odd powers).** They keep the sign."),
    ]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    require_chromium()
    require_poppler()
    project = make_book(tmp_path_factory.mktemp("book"))
    write_chapter(project, "02-cubes", long_chapter())
    for name, source in PAGES.items():
        (project.root / f"book/{name}.md").write_text(source, encoding="utf-8")
    toc = yaml.safe_load((project.root / "_toc.yml").read_text("utf-8"))
    back = [{"file": "book/glossary"}, {"file": "book/subject-index"}]
    toc["parts"].append({"caption": "Reference", "chapters": back})
    (project.root / "_toc.yml").write_text(yaml.safe_dump(toc), encoding="utf-8")
    return project


def site_of(project, *, solutions):
    site = project.build / f"site-{solutions}"
    build_site(project, cache.executed_chapters(project, {}), site, solutions=solutions)
    return site


def printed(project, chapters, site):
    target = site.with_suffix(".pdf")
    write_pdf(project, chapters, site, target, require_chromium())
    return Printed(target)


@pytest.fixture(scope="module")
def site(project):
    return site_of(project, solutions=True)


@pytest.fixture(scope="module")
def book(project, site):
    return printed(project, project.chapters(), site)


def restyled(site, folder, css):
    copy = shutil.copytree(site, folder / "site")
    with (copy / "_static/book.css").open("a", encoding="utf-8") as styles:
        styles.write(css)
    return copy


def page_of(book, words):
    (page,) = (n for n, sheet in book.pages.items() if letters(words) in letters(sheet.text))
    return page


def test_numbers_heads_contents_index_and_page_breaks_are_right(book):
    assert book.faults() == {}


def test_the_checks_notice_planted_faults(project, site, tmp_path):
    css = """h3, figure img, .ntk-equation > .math { display: block; break-after: page !important; }
        #notebooks\\/01-squares\\: .ntk-equation { display: block !important; }"""
    faulty = printed(project, project.chapters()[:1], restyled(site, tmp_path, css))
    faulty.contents.append(("The parabola", 1, False))
    faulty.index["Parabola"] = [1]
    faulty.pages[1].folio = "2"
    del faulty.places["book/notation:"]
    assert len(faulty.faults()) == 7, faulty.faults()


def test_the_front_matter(project, book):
    title_page, contents = book.front
    assert letters(project.title()) == letters(title_page.headings).split("with")[0]
    assert "With solutions" in title_page.text
    assert (title_page.head, title_page.folio, contents.folio) == ("", "", "ii")
    assert "REFERENCE" in contents.text
    chapters = [title for title, _, is_chapter in book.contents if is_chapter]
    assert chapters[:4] == ["Welcome", "Notation", "1. Squares", TITLE]
    assert sum(title.startswith("Step") for title, _, _ in book.contents) == len(SECTIONS)
    assert book.reader.page_labels == ["i", "ii", *map(str, book.pages)]


def test_bookmarks_nest_and_lead_to_the_pages_of_the_contents(book):
    def flatten(outline, depth):
        for item in outline:
            if isinstance(item, list):
                yield from flatten(item, depth + 1)
            else:
                index = book.reader.get_destination_page_number(item)
                yield item.title, depth, index + 1 - len(book.front)

    bookmarks = list(flatten(book.reader.outline, 0))
    assert [title for title, depth, _ in bookmarks if depth == 0] == [
        "Contents",
        "Welcome",
        "All",
        "Reference",
    ]
    assert ("Step 18 of n", 2, page_of(book, "Step 18 of")) in bookmarks
    pages = [page for title, _, page in bookmarks[1:] if title not in ("All", "Reference")]
    assert pages == [page for _, page, _ in book.contents]


def test_a_tall_equation_is_whole(book):
    for n in SECTIONS:
        assert page_of(book, f"top{n}x") == page_of(book, f"foot{n}x")


def test_the_index_gives_the_page_of_a_term_and_not_of_its_section(book):
    used, defined = page_of(book, "Only now a cube"), page_of(book, "undoes a cube")
    assert book.places["notebooks/02-cubes:roots"][0] < used < defined
    assert book.index == {
        "Aside": [page_of(book, "An aside on")],
        "Cube root": [used, defined],
        "Odd powers": [page_of(book, "They keep the sign")],
        "Tower": [page_of(book, "They are tall")],
    }
    bold = [run.text for run in book.sheets[-1].body if run.bold]
    assert str(defined) in bold
    assert str(used) not in bold


def test_a_claim_is_given_the_page_where_it_is_measured(book):
    card, code = map(int, re.findall(r"\(page\s(\d+)\)", book.text))
    assert "is nine" in book.pages[card].text
    assert "claims.check" in book.pages[code].text.replace(" ", "")


def test_a_slider_is_a_labelled_still_and_no_control_is_printed(book):
    assert page_of(book, "a slider sets k") == page_of(book, "It sags.")
    for words in ("slider(x", "Click here", "Tick", "Press", "The code that"):
        assert words.replace(" ", "") not in book.text.replace(" ", "")


def test_a_pack_has_only_its_chapters_and_without_solutions_no_answer(project, book):
    pack = printed(project, project.chapters()[:1], site_of(project, solutions=False))
    assert pack.faults() == {}
    assert "Chapter 1" in pack.front[0].text
    chapters = [title for title, _, is_chapter in pack.contents if is_chapter]
    assert chapters == ["Notation", "1. Squares", "Bibliography", "Index"]
    assert list(pack.index) == ["Aside"]
    for words in (*ANSWERS, "With solutions"):
        assert letters(words) in letters(book.text)
        assert letters(words) not in letters(pack.text)


def test_what_cannot_be_shrunk_to_fit_is_an_error(project, site, tmp_path):
    with pytest.raises(BookError, match=r"Too wide to print.*pre in notebooks/01-squares"):
        printed(project, project.chapters(), restyled(site, tmp_path, "pre { width: 900px; }"))


@pytest.mark.parametrize(
    ("numbers", "name"), [([3], "Chapter 3"), ([1, 2, 3, 4, 13, 15, 16], "Chapters 1–4, 13, 15–16")]
)
def test_a_pack_names_its_chapters(numbers, name):
    assert name_chapters(numbers) == name
