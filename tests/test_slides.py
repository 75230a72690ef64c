"""The committed lectures, opened from disk and paged through on a projector's screen."""

import pytest
from miniature import require_chromium

from tools import browser
from tools.project import Project
from tools.slides import write_slides

BOOK = Project()
DECKS = sorted(path.stem for path in BOOK.lectures.glob("*.md"))
BAD_MATHS = """mjx-merror, mjx-mtext[style*="red"], .math:not(:has(mjx-math))"""
OVERFULL = """() => Reveal.getSlides().flatMap((slide, index) => {
    Reveal.slide(index);
    const body = slide.querySelector('.body');
    const fits = body.getBoundingClientRect().bottom < innerHeight - 10
        && body.scrollWidth <= body.clientWidth && parseInt(body.style.fontSize || 100) >= 76;
    return fits ? [] : [slide.innerText.slice(0, 80)];
})"""


@pytest.fixture(scope="module")
def decks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    write_slides(BOOK, BOOK.chapters(), folder)
    return folder


@pytest.fixture(scope="module")
def chromium():
    with browser.launch(require_chromium()) as running:
        yield running


@pytest.fixture
def tab(chromium):
    problems = []
    with chromium.new_page(viewport={"width": 1280, "height": 720}) as page:
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
        page.on("pageerror", problems.append)
        page.on("requestfailed", problems.append)
        yield page
    assert problems == []


def project(tab, deck):
    tab.goto(deck.as_uri())
    tab.wait_for_function("window.Reveal?.isReady()")


@pytest.mark.parametrize("name", DECKS)
def test_every_slide_fits_in_type_that_can_be_read(tab, decks, name):
    project(tab, decks / f"{name}.html")
    assert tab.locator(BAD_MATHS).all_text_contents() == []
    assert tab.evaluate(OVERFULL) == []


def test_a_clicker_advances_after_a_click_on_a_slider(tab, decks):
    project(tab, decks / "one-lecture.html")
    place = tab.evaluate("Reveal.getSlides().findIndex(slide => slide.querySelector('input'))")
    slider = tab.locator(".present input")
    steps = {"PageDown": 1, "ArrowRight": 1, "ArrowDown": 1, " ": 1, "PageUp": -1, "ArrowLeft": -1}
    for key, step in steps.items():
        tab.evaluate("place => Reveal.slide(place)", place)
        slider.click()
        tab.keyboard.press(key)
        assert tab.evaluate("Reveal.getIndices().h") == place + step, key
    tab.evaluate("place => Reveal.slide(place)", place)
    before = int(slider.input_value())
    tab.keyboard.press("-")
    assert int(slider.input_value()) == before - 1


def test_the_speaker_sees_the_notes(tab, decks):
    project(tab, decks / "one-lecture.html")
    notes = tab.locator(".present .notes")
    assert not notes.is_visible()
    with tab.expect_popup() as opened:
        tab.keyboard.press("s")
    opened.value.get_by_text(notes.text_content()[:30]).wait_for()


def test_the_index_lists_every_deck(tab, decks):
    tab.goto((decks / "index.html").as_uri())
    links = [link.get_attribute("href") for link in tab.locator("h2 a").all()]
    assert links == [f"{name}.html" for name in DECKS]
