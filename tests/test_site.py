"""Downloads, the repository's links, claims, search and the dark theme, on a miniature book."""

import io
import shlex
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
import yaml
from IPython.core.inputtransformer2 import TransformerManager
from miniature import code, make_book, read_page, require_chromium, text, write_chapter
from nbformat.v4 import new_notebook
from PIL import Image
from playwright.sync_api import expect

from tools import browser, cells, dark, downloads, site
from tools.__main__ import main
from tools.errors import BookError
from tools.extension import name_default_classes
from tools.measuring import note_measuring_cells
from tools.project import ROOT
from tools.repository import COLAB_BRANCH, Repository, find_repository

ADDRESS = "https://github.com/owner/name"
ACTIONS = {
    "GITHUB_SERVER_URL": "https://github.com",
    "GITHUB_REPOSITORY": "owner/name",
    "GITHUB_SHA": "abc123",
}
FILLER = "\n\n".join([r"Some words, and $$\frac{1}{\frac{2}{3}}$$"] * 12)


def set_environment(patch, variables):
    for name in ("NTK_BOOK_REPOSITORY", *ACTIONS):
        patch.delenv(name, raising=False)
    for name, value in variables.items():
        patch.setenv(name, value)


def cubes():
    return [
        text("# 2. Cubes and parabolas"),
        code("seed = 0", "parameters"),
        code("from ntk_utils.display import Claims\n\nclaims = Claims('02-cubes', globals())"),
        text(f"## Growth\n\nA parabola such as $\\alpha x^2$ is `<b>slower</b>`.\n\n{FILLER}"),
        code("volume = 2**3", "hide-input"),
        text(f"## Results\n\n{FILLER}"),
        code(
            'claims.check("It is large.", quantity="v", measured=volume, above=1,\n'
            '             verdict="conditional")'
        ),
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = make_book(tmp_path_factory.mktemp("book"))
    write_chapter(project, "02-cubes", cubes())
    shutil.copy(ROOT / "book/running.md", project.root / "book")
    toc = yaml.safe_load((project.root / "_toc.yml").read_text())
    toc["parts"][0]["chapters"].append({"file": "book/running"})
    (project.root / "_toc.yml").write_text(yaml.safe_dump(toc))
    with pytest.MonkeyPatch.context() as patch:
        set_environment(patch, ACTIONS)
        assert main(project, ["book"]) == 0
    return project


@pytest.fixture(scope="module")
def chromium():
    with browser.launch(require_chromium()) as running:
        yield running


@pytest.fixture
def visit(built, chromium):
    """Opens a page from disk, on a phone with no network."""
    problems, tabs = [], []

    def open_page(name, **options):
        tab = chromium.new_page(viewport={"width": 390, "height": 800}, offline=True, **options)
        tabs.append(tab)
        tab.set_default_timeout(120_000)
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.goto(f"{(built.build / 'html').as_uri()}/{name}")
        if name.startswith("search"):
            tab.locator("#search-results > p", has_not_text="Searching").first.wait_for()
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert problems == []


def test_the_page_offers_a_wheel_of_this_library_that_pip_installs(built, tmp_path):
    page = read_page(built, "book/running.html")
    wheel = (built.build / "html/book" / page.select_one("a[download]")["href"]).resolve()
    assert f'"./{wheel.name}[' in page.get_text()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.endswith((".py", ".js"))}
    files = [*ROOT.glob("ntk_utils/**/*.py"), *ROOT.glob("ntk_utils/**/*.js")]
    assert packed == {path.relative_to(ROOT).as_posix() for path in files}
    install = ["install", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert (tmp_path / "ntk_utils/py.typed").exists()


def test_only_a_chapter_that_imports_pytorch_is_told_to_install_it():
    light, heavy = (
        downloads.opening_cells(new_notebook(cells=[code(source)]), None)[0].source
        for source in ("import numpy  # no torch", "from ntk_utils.torch import TorchModel")
    )
    assert ".whl[book]" in heavy
    assert [word for word in ("torch", "[book]", "plot", "mlxtend") if word in light] == [
        "plot",
        "mlxtend",
    ]


def test_a_downloaded_notebook_installs_the_library_in_colab_and_nowhere_else(built, monkeypatch):
    note, install, title, *_ = cells.read(
        built.build / "html/_sources/notebooks/02-cubes.ipynb"
    ).cells
    assert downloads.install_command(torch=False) in note.source
    assert title.source.startswith("# 2. Cubes")
    calls = []
    shell = SimpleNamespace(
        run_line_magic=lambda name, line: calls.append([name, *shlex.split(line)])
    )
    program = TransformerManager().transform_cell(install.source)
    exec(program, {"get_ipython": lambda: shell})
    assert calls == []
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    exec(program, {"get_ipython": lambda: shell})
    ((*command, library),) = [call[:4] for call in calls]
    assert command == ["pip", "install", "--quiet"]
    assert library.startswith("ntk-utils[")
    assert library.endswith(f"] @ git+{ADDRESS}.git@abc123")


def test_a_chapter_leads_to_its_notebook_the_instructions_and_the_branch_that_is_published(built):
    links = read_page(built, "notebooks/02-cubes.html").select(".ntk-run a")
    assert [link["href"] for link in links] == [
        "../_sources/notebooks/02-cubes.ipynb",
        "../book/running.html",
        f"https://colab.research.google.com/github/owner/name/blob/{COLAB_BRANCH}/02-cubes.ipynb",
    ]
    assert f"HEAD:refs/heads/{COLAB_BRANCH}\n" in (ROOT / ".github/workflows/book.yml").read_text()
    assert f'href="{ADDRESS}"' in (built.build / "html/book/notation.html").read_text("utf-8")


def test_your_own_address_comes_first_and_only_github_opens_in_colab(monkeypatch):
    set_environment(monkeypatch, ACTIONS | {"NTK_BOOK_REPOSITORY": "https://git.test/a/b.git/"})
    assert find_repository() == Repository("https://git.test/a/b")
    assert len(downloads.opening_cells(new_notebook(), find_repository())) == 1


@pytest.mark.parametrize(
    "address", ["owner/name", "git@git.test:a/b", "https://me:word@git.test/a/b", 'https://t/a/"b']
)
def test_a_malformed_address_is_refused(monkeypatch, address):
    set_environment(monkeypatch, {"NTK_BOOK_REPOSITORY": address})
    with pytest.raises(BookError, match="NTK_BOOK_REPOSITORY is not of the form"):
        find_repository()


def test_another_address_builds_the_pages_again(built, monkeypatch, capsys):
    def stop(*arguments):
        raise BookError("Building again.")

    monkeypatch.setattr(site, "_run_jupyter_book", stop)
    set_environment(monkeypatch, ACTIONS)
    assert main(built, ["book"]) == 0
    set_environment(monkeypatch, {})
    assert main(built, ["book"]) == 1
    assert "Building again." in capsys.readouterr().err


def test_from_disk_the_button_saves_the_notebook(built, visit):
    tab = visit("notebooks/01-squares.html")
    with tab.expect_download() as started:
        tab.get_by_text("Download the notebook").click()
    original = built.build / "html/_sources/notebooks" / started.value.suggested_filename
    assert started.value.path().read_bytes() == original.read_bytes()


def test_claims_filter_by_keyboard_and_lead_to_the_code_that_measures_them(visit):
    tab = visit("book/claims.html")
    shown = tab.locator(".ntk-claim:visible")
    expect(shown).to_have_count(0)
    tab.get_by_label("All (2)").press("ArrowRight")
    expect(shown).to_contain_text(["is nine"])
    tab.get_by_label("Reproduced (1)").press("ArrowRight")
    expect(shown).to_have_count(1)
    expect(shown).to_contain_text("It is large.")
    shown.get_by_text("see it measured").click()
    tab.wait_for_url("**/02-cubes.html#*")
    browser.wait_for_maths(tab)
    expect(tab.locator("pre", has_text="volume = 2**3")).to_be_in_viewport(ratio=1)


def test_without_scripts_every_claim_shows_and_the_filter_works(visit):
    tab = visit("book/claims.html", java_script_enabled=False)
    expect(tab.locator(".ntk-claim:visible")).to_have_count(2)
    tab.get_by_label("Conditional (1)").press("Space")
    expect(tab.locator(".ntk-claim:visible")).to_have_count(1)


def test_a_claim_is_measured_where_its_names_were_last_set():
    sources = [
        "gaps = [1]\nscale = 2",
        "gaps = [2]",
        "print([scale for scale in gaps])",
        "claims.check(measured=max(scale * gap for gap in gaps))",
        "own = 3\nclaims.check(measured=own / scale)",
    ]
    notebook = new_notebook(cells=[code(source) for source in sources])
    note_measuring_cells(notebook)
    assert [cell.metadata.measured_in for cell in notebook.cells[3:]] == [1, 4]


def test_search_puts_a_title_above_a_heading_and_quotes_readably(visit):
    tab = visit("search.html?q=parabola")
    pages = tab.locator("#search-results h2").all_inner_texts()
    assert pages[:2] == ["2. Cubes and parabolas", "1. Squares"]
    quoted = tab.locator(".ntk-found:has(a[href$='#growth'])")
    quoted.locator("mjx-math").wait_for()
    assert "<b>slower</b>" in quoted.inner_text()
    assert "\\" not in tab.locator("#search-results").inner_text()


@pytest.mark.parametrize(
    ("query", "first"), [("(1.2)", "#equation-1-2"), ("figure 1.1", "#figure-1-1"), ("twice", None)]
)
def test_search_finds_a_number_and_gives_no_answer_away(visit, query, first):
    tab = visit(f"search.html?q={query}")
    expect(tab.locator("#search-results")).to_contain_text("Found" if first else "No section")
    links = tab.locator(".ntk-found > a").evaluate_all("links => links.map(link => link.hash)")
    assert links[:1] == ([first] if first else [])


def test_figures_are_dark_on_a_dark_screen_and_light_in_print(visit):
    tab = visit("notebooks/01-squares.html", color_scheme="dark")
    browser.wait_for_maths(tab)
    for drawing in (tab.locator("figure img").first, tab.locator(".ntk-slider-live")):
        picture = Image.open(io.BytesIO(drawing.screenshot())).convert("L")
        _, paper = max(picture.getcolors())
        assert paper < 40 < 150 < picture.getextrema()[1]
    tab.emulate_media(media="print")
    expect(tab.locator("figure img").first).to_have_css("filter", "none")


@pytest.mark.parametrize(
    ("source", "words", "kept"),
    [
        ("ax.plot(x)", "White noise, from a black box.", False),
        ("ax.plot(x)", "The black curve is the theory.", True),
        ('ax.imshow(digit, cmap="gray_r")', "", False),
        ('ax.imshow(error, cmap="RdBu_r"); ax.imshow(photograph, cmap="gray")', "", True),
        ("ax.imshow(gram)", "", True),
    ],
)
def test_a_figure_whose_lightness_has_a_meaning_is_not_redrawn(source, words, kept):
    assert dark.keeps_colours(source, words) == kept


def test_on_a_phone_the_drawer_closes_and_the_way_up_covers_no_text(visit):
    tab = visit("notebooks/02-cubes.html")
    tab.locator(".secondary-toggle").click()
    tab.locator("dialog[open]").get_by_text("Results").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)
    expect(tab.locator("#results > h2")).to_be_in_viewport()
    button = tab.locator("#pst-back-to-top")
    button.evaluate("button => button.style.display = 'block'")
    box, bar = button.bounding_box(), tab.locator(".bd-header-article").bounding_box()
    assert bar["y"] <= box["y"] < box["y"] + box["height"] <= bar["y"] + bar["height"]


def test_a_citation_lands_on_its_own_words(built):
    citation = read_page(built, "notebooks/01-squares.html").select_one("a[href*=bibliography]")
    entry = read_page(built, "book/bibliography.html").find(id=citation["href"].partition("#")[2])
    assert entry.select_one(".label").get_text() == "Gauß et al. [1809]"


def test_a_class_as_a_default_is_shown_by_its_name():
    signature, _ = name_default_classes(None, "(dtype=<class 'numpy.float64'>)", None)
    assert signature == "(dtype=numpy.float64)"
