"""The site and the PDF of the committed book, in Chromium."""

import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from miniature import require_chromium
from playwright.sync_api import expect
from printed import Printed

from tools import browser, cells, contents
from tools.pdf import write_pdf
from tools.project import ASSETS, Project
from tools.site import build_site

BOOK = Project()
FIRST = f"notebooks/{BOOK.chapters()[0].stem}"
PHONE = {"width": 390, "height": 800}
LAPTOP = {"width": 1280, "height": 800}

# MathJax shows an unknown command in red, and leaves maths with unbalanced braces as text.
BAD_MATHS = """() => [
    ...document.querySelectorAll('mjx-merror, mjx-mtext[style*="red"], .math:not(:has(mjx-math))'),
].map(e => e.closest('.math').textContent)"""
# Sphinx fills in a missing alt with the file's name.
BAD_IMAGES = r"""() => [...document.images]
    .filter(image => !image.naturalWidth || /^$|\.(png|svg|jpg)$/.test(image.alt))
    .map(image => image.src.slice(0, 120))"""
# What reaches past the screen without being inside something that scrolls.
STICKING_OUT = """() => [...document.querySelectorAll('article.bd-article *')].filter(element => {
    const box = element.getBoundingClientRect();
    if (!box.width || box.right <= innerWidth + 1) return false;
    if (element.closest('svg, mjx-assistive-mml')) return false;
    for (let e = element.parentElement; !e.matches('article'); e = e.parentElement)
        if (['auto', 'scroll'].includes(getComputedStyle(e).overflowX)) return false;
    return true;
}).map(e => e.outerHTML.slice(0, 120))"""
# An equation that scrolls, is clipped above or below, or has pushed its number off its line.
CRAMPED_EQUATIONS = """() => [...document.querySelectorAll('div.math')].filter(maths =>
    maths.scrollWidth > maths.clientWidth + 1 || maths.scrollHeight > maths.clientHeight + 1
    || maths.nextElementSibling?.offsetTop >= maths.offsetTop + maths.offsetHeight
).map(maths => MathJax.startup.document.getMathItemsWithin(maths)[0].math)"""
EVERY_CUT_IS_MARKED = """() => [...document.querySelectorAll('div.math')].every(maths =>
    maths.scrollWidth > maths.clientWidth + 1
    === getComputedStyle(maths.parentElement, '::after').content.includes('scroll'))"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "html"
    build_site(BOOK, BOOK.chapters(), folder, solutions=True)
    return folder


@pytest.fixture(scope="module")
def address(site):
    handler = functools.partial(QuietHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def chromium():
    with browser.launch(require_chromium()) as running:
        yield running


@pytest.fixture
def visit(chromium):
    """Opens a page. An error in it, or a request for anything outside ``home``, fails the test."""
    problems, tabs = [], []

    def open_page(home, name, **options):
        def refuse(route):
            problems.append(f"left the site: {route.request.url}")
            route.abort()

        tab = chromium.new_page(**{"viewport": PHONE} | options)
        tabs.append(tab)
        tab.set_default_timeout(120_000)
        tab.route(lambda url: not url.startswith(home), refuse)
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("response", lambda reply: reply.status < 400 or problems.append(reply.url))
        tab.goto(home + name)
        browser.wait_for_maths(tab)
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert problems == []


def move_slider(slider):
    """The keyboard alone redraws the curves."""
    expect(slider.locator("img")).to_be_hidden()
    drawings = []
    for key in ("Home", "ArrowRight", "End"):
        slider.get_by_role("slider").press(key)
        drawing = slider.locator("svg svg").inner_html()
        assert "NaN" not in drawing
        drawings.append((slider.locator("label").inner_text(), drawing))
    spec = json.loads(slider.get_attribute("data-spec"))
    assert drawings[1][0] == f"{spec['name']} = {spec['values'][1]}"
    assert drawings[0][1] != drawings[2][1]


@pytest.mark.parametrize("page", BOOK.pages())
def test_a_page_works_on_a_phone_and_a_laptop(visit, address, page):
    tab = visit(address, f"{page}.html")
    for fold in tab.locator("details.ntk-solution").all():
        expect(fold.locator("> :nth-child(2)")).to_be_hidden()
        fold.locator("> summary").press("Enter")
        expect(fold.locator("> :nth-child(2)")).to_be_visible()
    for slider in tab.locator(".ntk-slider").all():
        move_slider(slider)
    assert tab.url.endswith(f"{page}.html"), "an arrow key turned the page"
    assert tab.evaluate(BAD_MATHS) == []
    assert tab.evaluate(BAD_IMAGES) == []
    assert tab.evaluate(STICKING_OUT) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    tab.wait_for_function(EVERY_CUT_IS_MARKED)
    tab.set_viewport_size(LAPTOP)
    assert tab.evaluate(CRAMPED_EQUATIONS) == []


def test_a_cut_equation_keeps_its_number_in_view_and_scrolls_by_keyboard(visit, address):
    tab = visit(address, f"{FIRST}.html#equation-1-8")
    maths, number = tab.locator("#equation-1-8 > *").all()
    expect(maths).to_contain_class("ntk-cut-right")
    maths.press("ArrowRight")
    expect(maths).to_contain_class("ntk-cut-left")
    expect(number).to_be_in_viewport(ratio=1)
    assert len(tab.evaluate(CRAMPED_EQUATIONS)) > 0


def test_the_checks_notice_planted_faults(visit, address):
    tab = visit(address, "book/notation.html")
    faults = [r"\(\nosuchcommand\)", r"\(x^1^2\)", r"\(\frac{1\)"]
    planted = "".join(f'<p><span class="math">{fault}</span></p>' for fault in faults)
    tab.locator("article section").first.evaluate(
        "(section, html) => section.insertAdjacentHTML('beforeend', html)",
        planted + '<pre style="width: 900px">wide</pre><img alt="No source.">',
    )
    tab.evaluate("MathJax.typesetPromise()")
    assert len(tab.evaluate(BAD_MATHS)) == len(faults)
    assert len(tab.evaluate(STICKING_OUT)) == len(tab.evaluate(BAD_IMAGES)) == 1
    clipped = tab.evaluate((ASSETS / "print.js").read_text("utf-8"))
    assert "pre in notation" in clipped


def test_every_internal_link_has_its_target(site):
    files = [site / f"{page}.html" for page in BOOK.pages()]
    soups = {file: BeautifulSoup(file.read_text("utf-8"), "html.parser") for file in files}
    ids = {file: {tag["id"] for tag in soup.select("[id]")} for file, soup in soups.items()}
    for file, soup in soups.items():
        for url in {urlsplit(link["href"]) for link in soup.select("a[href]")}:
            target = (file.parent / unquote(url.path)).resolve() if url.path else file
            if not url.scheme:
                assert target.is_file(), (file.name, url)
                assert not url.fragment or unquote(url.fragment) in ids[target], (file.name, url)


def test_every_chapter_can_be_downloaded(site):
    for path in BOOK.chapters():
        link = f"_sources/notebooks/{path.name}"
        assert f'href="../{link}"' in (site / f"notebooks/{path.stem}.html").read_text("utf-8")
        assert not any("{cite" in cell.source for cell in cells.read(site / link).cells)


def test_at_least_six_figures_move():
    assert sum(len(contents.records(cells.read(path), "slider")) for path in BOOK.chapters()) >= 6


def test_without_scripts_a_slider_is_a_figure(chromium, address):
    path = next(path for path in BOOK.chapters() if contents.records(cells.read(path), "slider"))
    with chromium.new_page(java_script_enabled=False) as tab:
        tab.goto(f"{address}notebooks/{path.stem}.html")
        expect(tab.locator(".ntk-slider img").first).to_be_visible()


def test_search_finds_a_term(visit, address):
    tab = visit(address, "search.html?q=Jacobian")
    tab.locator(f"#search-results a[href^='{FIRST}']").first.wait_for()


def test_the_phone_menu_opens(visit, address):
    tab = visit(address, "book/notation.html")
    link = tab.locator(f".bd-docs-nav a[href$='{FIRST}.html']")
    expect(link).not_to_be_in_viewport()
    tab.locator(".primary-toggle:visible").click()
    link.click()
    tab.wait_for_url(f"**/{FIRST}.html")


def test_the_whole_book_prints_with_true_page_numbers_and_nothing_cut(site, tmp_path):
    """``write_pdf`` raises if anything is wider than the page."""
    target = tmp_path / "book.pdf"
    # Playwright allows one driver to a thread, and this thread has the fixture's.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_pdf, BOOK, BOOK.chapters(), site, target, require_chromium()).result()
    book = Printed(target)
    assert book.faults() == {}
    assert sum(is_chapter for _, _, is_chapter in book.contents) == 2 * len(BOOK.pages())
    assert len(book.index) > 300
