"""Blocks, numbers, links and folds, on a miniature book."""

import shutil

import pytest
from miniature import code, make_book, read_page, text, write_chapter
from nbformat.v4 import new_notebook, new_output

from tools import numbering
from tools.__main__ import main
from tools.cells import RECORD_KEY
from tools.folds import plan_folds
from tools.project import Project

PROSE = (
    "By (1.1), Theorem\n2.2 and figure 1.1, see exercises 1.1 and 1.2. Not ($7.5$), `(7.5)`, "
    "f(7.5) or their Lemma $7.5$. Call `ntk.mlp(2)`, `train` or `net.ntk`, not `ntk` or `width`."
)
COMPUTE = "import ntk_utils as ntk\n\nnet = ntk.mlp(1)  # as in (2.1)\nseen = float(7.5)"
CLAIM = 'claims.check("By (2.1).", quantity="x", measured=seen, above=1)'
INDEXED = "### Roots of $x$, again\n\nTwo cube\nroots, an aside.\n\n### More\n\nA cube root."
TOOL = "**Background: the sign rule.** Parabolas."
TERMS = "".join(
    f"{term}\n: x.\n\n"
    # The chapters have "curvature" only in an exercise, and "side" only inside a word.
    for term in ("Cube root", "Conic (parabola)", "Curvature", "Side", "Odd function")
)


def cubes(*more):
    return [
        text("# 2. Cubes"),
        code("seed = 0", "parameters"),
        code("from ntk_utils.display import Claims\n\nclaims = Claims('02-cubes', globals())"),
        text("**Definition 2.1 (Cube).** It is\n\n$$\nx^3 \\tag{2.1}\n$$"),
        text("**Background: Odd functions.** They change sign.\n\n:::{note}\nInside.\n:::"),
        text(
            "**Theorem 2.2 (Oddness).** Suppose that\n\n1. *y*, or $x$, or *z*.\n\nThen it is odd."
        ),
        text("**Proof of Theorem 2.2.** Use Definition 2.1.\n\nDone. ∎"),
        text(f"## ★ An aside\n{PROSE}"),
        code(f"{COMPUTE}\n{CLAIM}\nprint('after (7' + '.5)')"),
        code("%time pass"),
        *more,
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = make_book(tmp_path_factory.mktemp("book"))
    (project.root / "book/notation.md").write_text(
        "# Notation\n\nSee (2.1).\n\n```{eval-rst}\n.. autofunction:: ntk_utils.mlp\n"
        ".. autofunction:: ntk_utils.train\n.. autoclass:: ntk_utils.Network\n   :members: ntk\n```"
    )
    (project.root / "book/bibliography.md").write_text(
        "# Index\n\n```{subject-index} terms.txt\n```\n\n```{bibliography}\n```"
    )
    (project.root / "book/terms.txt").write_text(TERMS)
    write_chapter(project, "02-cubes", cubes(text(INDEXED), text(TOOL)))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("NTK_BOOK_REPOSITORY", "GITHUB_REPOSITORY"):
            patch.delenv(name, raising=False)
        assert main(project, ["book"]) == 0
    return project


@pytest.fixture(scope="module")
def page(built):
    return read_page(built, "notebooks/02-cubes.html")


def links(element, kind):
    return [(link.get_text(), link["href"]) for link in element.select(f"a.ntk-{kind}")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("(4.2)–(4.11), ((1.3))", "equation-4-2 equation-4-11 equation-1-3"),
        ("Lemma 21.2(b), and corollary 21.10.", "lemma-21-2 corollary-21-10"),
        ("Corollaries 2.1, 2.3 and 2.5", "corollary-2-1 corollary-2-3 corollary-2-5"),
        ("figures 3.1–3.2, or exercise 3.1 and 2.5 more", "figure-3-1 figure-3-2 exercise-3-1"),
        ("sqrt(1.5), a[0](1.5), (0.5), (1.05), (1.234), Theorem 2, Lemma 1.2.3, Figure 1.234", ""),
    ],
)
def test_what_counts_as_a_reference(words, expected):
    found = [numbering.label(one.kind, one.number) for one in numbering.references(words)]
    assert found == expected.split()


def test_a_block_is_its_whole_cell_and_no_more(page):
    definition, background, theorem, proof, _ = page.select(".ntk-block")
    assert (definition["id"], theorem["id"]) == ("definition-2-1", "theorem-2-2")
    assert definition.select_one("#equation-2-1 > .ntk-number").get_text() == "(2.1)"
    assert "tag" not in definition.select_one("div.math").get_text()
    assert "Inside." in background.select_one(".note").get_text()
    assert theorem.get_text().split()[-1] == "odd."
    assert proof.select_one(".ntk-qed").get_text() == proof.get_text().split()[-1] == "∎"
    assert page.select_one("h2 + .ntk-starred")


def test_punctuation_stays_on_the_line_of_its_formula(page):
    item = page.select_one("#theorem-2-2 li")
    assert item.select_one(".ntk-unbroken").get_text() == r"\(x\),"
    assert item.get_text().strip() == r"y, or \(x\), or z."


def test_references_link_within_and_across_pages(built, page):
    assert links(page, "reference") == [
        ("Theorem 2.2", "#theorem-2-2"),
        ("Definition 2.1", "#definition-2-1"),
        ("(1.1)", "01-squares.html#equation-1-1"),
        ("Theorem\n2.2", "#theorem-2-2"),
        ("figure 1.1", "01-squares.html#figure-1-1"),
        ("1.1", "01-squares.html#exercise-1-1"),
        ("1.2", "01-squares.html#exercise-1-2"),
        *[("(2.1)", "#equation-2-1")] * 3,  # a comment, a claim's source and its card
    ]
    assert links(read_page(built, "book/notation.html"), "reference") == [
        ("(2.1)", "../notebooks/02-cubes.html#equation-2-1")
    ]
    assert read_page(built, "notebooks/01-squares.html").select_one("figure#figure-1-1 img")


def test_the_index_leads_to_a_terms_first_section_in_each_chapter_and_to_named_results(built):
    entries = {}
    for part in read_page(built, "book/bibliography.html").select("#index > p > :is(strong, a)"):
        if part.name == "strong":
            places = entries[part.get_text()] = []
        else:
            places.append(part["href"].removeprefix("../notebooks/"))
    assert list(entries.items()) == [
        ("Conic (parabola)", ["01-squares.html#the-parabola", "02-cubes.html#more"]),
        ("Cube", ["02-cubes.html#definition-2-1"]),
        ("Cube root", ["02-cubes.html#roots-of-x-again"]),
        ("Odd function", ["02-cubes.html"]),
        ("Oddness", ["02-cubes.html#theorem-2-2"]),
        ("Sign rule", ["02-cubes.html#more"]),
    ]


def test_the_librarys_names_link_to_the_reference(page):
    assert [(name, address.partition("#")[2]) for name, address in links(page, "name")] == [
        ("ntk.mlp(2)", "ntk_utils.mlp"),
        ("train", "ntk_utils.train"),
        ("net.ntk", "ntk_utils.Network.ntk"),
        ("mlp", "ntk_utils.mlp"),
    ]


def test_without_an_address_nothing_leads_to_a_repository(built, page):
    assert [link.get_text() for link in page.select(".ntk-run a")] == ["Download the notebook"]
    for name in ("notebooks/02-cubes.html", "_sources/notebooks/02-cubes.ipynb"):
        written = (built.build / "html" / name).read_text("utf-8").lower()
        assert [word for word in ("colab", "github", "repository") if word in written] == []


def test_the_source_of_a_claim_is_folded_and_its_computation_is_not(page):
    cell = page.select_one(".cell:has(.ntk-claim)")
    listings = [(pre.get_text().strip(), pre.find_parent("details")) for pre in cell.select("pre")]
    assert [(source, bool(fold)) for source, fold in listings] == [
        (COMPUTE, False),
        (CLAIM, True),
        ("print('after (7' + '.5)')", False),
        ("after (7.5)", False),
    ]
    assert not cell.select_one(".ntk-claim").find_parent("details")


def test_opening_code_that_is_the_point_can_stay_open():
    opening = [code("a = 1"), code("b = 2", "show-input"), code("draw()")]
    opening[-1].outputs = [new_output("display_data", metadata={RECORD_KEY: {"kind": "figure"}})]
    plan_folds(new_notebook(cells=opening))
    assert [cell.metadata.stretches[0][0] for cell in opening] == ["opening", "", "opening"]


def test_no_code_shows_before_the_first_figure(built):
    figure = read_page(built, "notebooks/01-squares.html").select_one("figure")
    folds = [pre.find_parent("details") for pre in figure.find_all_previous("pre")][::-1]
    assert [fold.summary.get_text() for fold in folds] == [
        "Settings",
        "Imports",
        "The code that draws this",
    ]
    assert not figure.find_parent("details")


@pytest.mark.parametrize(
    ("cell", "messages"),
    [
        (
            text("See (1.9), Lemma 2.2, figure 2.1 and exercises 1.2 and 1.3."),
            ["no equation 1.9", "no lemma 2.2", "no figure 2.1", "no exercise 1.3", "02-cubes"],
        ),
        (text("$$\nx \\tag{2.1}\n$$"), ["Duplicate explicit target name", "equation-2-1"]),
    ],
)
def test_a_dangling_or_ambiguous_reference_fails_the_build(built, tmp_path, capfd, cell, messages):
    project = Project(shutil.copytree(built.root, tmp_path / "book"))
    write_chapter(project, "02-cubes", cubes(cell))
    assert main(project, ["book"]) == 1
    error = capfd.readouterr().err
    assert [message for message in messages if message not in error] == []
