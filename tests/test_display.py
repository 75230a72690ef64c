import base64
import html
import io
import json
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from ntk_utils.display import COLORS, ClaimError, Claims, _output, show, slider
from tools import cells

LABELS = {"name": "k", "xlabel": "x", "ylabel": "y", "caption": "c", "alt": "a"}


@pytest.fixture
def shown(monkeypatch):
    """The outputs that a notebook would receive."""
    outputs = []
    monkeypatch.setattr(_output, "get_ipython", object)
    monkeypatch.setattr(
        _output,
        "display",
        lambda data, metadata, raw: outputs.append({"data": data, "metadata": metadata}),
    )
    return outputs


def check(measured, namespace=None, **criterion):
    claims = Claims("01-test", namespace or {"widths": (1, 2)}, widths=[1, 2])
    claims.check("It <holds>.", quantity="q", measured=measured, **criterion)


@pytest.mark.parametrize(
    ("criterion", "good", "bad"),
    [
        ({"near": -1, "within": 0.25}, [-1.25, -0.75], [-1.26, -0.74, np.inf]),
        ({"below": 1}, [0.99, -np.inf], [1, np.inf]),
        ({"above": 0}, [1e-300], [0]),
        ({"above": 0, "below": 1}, [np.float32(0.5)], [-1, 2]),
        ({"below": np.nan}, [], [0]),
    ],
)
def test_a_claim_raises_exactly_when_its_criterion_fails(shown, criterion, good, bad):
    for value in good:
        check(value, **criterion)
    for value in [*bad, np.nan]:
        with pytest.raises(ClaimError, match=r"It <holds>\. Measured q"):
            check(value, **criterion)
    assert [cells.record(output)["verdict"] for output in shown] == ["reproduced"] * len(good)


@pytest.mark.parametrize("widths", [[1, 3], [1], 2, np.array([1, 2, 3])])
def test_at_other_settings_a_failed_claim_says_so(shown, widths):
    check(np.nan, {"widths": widths}, below=1)
    assert cells.record(shown[0])["verdict"] == "does not hold at these settings"
    json.dumps(shown, allow_nan=False)


def test_a_setting_changed_later_counts_and_a_pickle_leaves_the_notebook_out(shown, capsys):
    namespace = {"width": 8, "module": np}
    claims = Claims("01-x", namespace, width=8)
    namespace["width"] = 2
    for copy in (claims, pickle.loads(pickle.dumps(claims))):
        copy.check("It is small.", quantity="gap", measured=3, below=1)
        copy.check("It is positive.", quantity="gap", measured=3, above=0)
        copy.summary()
        assert capsys.readouterr().out == "Claims that hold: 1 of 2.\nDoes not hold: It is small.\n"
    namespace["width"] = 8
    with pytest.raises(ClaimError):
        claims.check("It is small.", quantity="gap", measured=3, below=1)


def test_a_claim_records_its_verdict_and_keeps_text_as_text(shown):
    check(0.123456, above=0, below=1, verdict="conditional")
    record = cells.record(shown[0])
    assert (record["measured"], record["criterion"]) == (0.123456, "above 0 and below 1")
    assert shown[0]["data"]["text/plain"].startswith("Conditional: It <holds>.\n  q = 0.1235;")
    assert "&lt;holds&gt;" in shown[0]["data"]["text/html"]


def test_a_result_that_is_not_reproduced_does_not_seem_to_deny_its_statement(shown):
    check(0.5, below=1, verdict="not reproduced")
    assert shown[0]["data"]["text/plain"].startswith("Not reproduced. Seen instead: It <holds>.")


@pytest.mark.parametrize(
    ("measured", "criterion", "message"),
    [
        (1, {}, "no criterion"),
        (1, {"near": 1}, "go together"),
        (1, {"below": 2, "verdict": "true"}, "verdict='true'"),
        ([1, 2], {"below": 3}, "not one real number"),
    ],
)
def test_a_malformed_claim_is_refused(measured, criterion, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check(measured, **criterion)


def test_show_gives_a_faithful_palette_image_on_white_and_closes_the_figure(shown):
    fig = plt.figure(figsize=(3, 2), facecolor="black")
    ax = fig.subplots()
    ax.imshow([np.linspace(0, 1, 300)], aspect="auto")
    ax.axhline(color=COLORS.measured)
    exact = io.BytesIO()
    fig.savefig(exact, dpi=150, facecolor="white", bbox_inches="tight")
    show(fig, caption="a < b", alt="A ramp.")

    image = Image.open(io.BytesIO(base64.b64decode(shown[0]["data"]["image/png"])))
    assert image.mode == "P"
    pixels = np.asarray(image.convert("RGB"), int)
    assert pixels[0, 0].tolist() == [255, 255, 255]
    assert np.percentile(abs(pixels - np.asarray(Image.open(exact).convert("RGB"))), 99) <= 6
    assert "a &lt; b" in shown[1]["data"]["text/html"]
    assert "A ramp." in shown[1]["data"]["text/html"]
    assert not plt.fignum_exists(fig.number)


def test_a_figure_needs_alternative_text():
    with pytest.raises(ValueError, match="alt=''"):
        show(Figure(), caption="c", alt="")


def test_slider_positions_follow_the_data_on_a_log_axis(shown):
    curves = {"NTK": [[1, 10, 100], [100, 0, 10]], "</script>": [10, 10, 10]}
    slider([0, 1, 2], curves, values=[0.5, np.inf], logy=True, ylim=(1, 100), **LABELS)
    page = shown[0]["data"]["text/html"]
    spec = json.loads(html.unescape(re.search('data-spec="([^"]*)"', page)[1]))
    moving, fixed = spec["series"]
    assert moving["y"] == [[0, 500, 1000], [1000, -9000, 500]]
    assert fixed["y"] == [[500, 500, 500]]
    assert spec["y"]["ticks"] == [[0, "1"], [500, "10"], [1000, "100"]]
    assert spec["values"] == ["0.5", "∞"]
    assert moving["color"] == COLORS.ntk != fixed["color"]
    assert page.count("</script>") == 1


def test_a_slider_marks_zero_when_it_thins_its_ticks(shown):
    x = np.linspace(-np.pi, np.pi, 9)
    slider(x, {"a": [x, x]}, values=[1, 2], **LABELS)
    page = shown[0]["data"]["text/html"]
    spec = json.loads(html.unescape(re.search('data-spec="([^"]*)"', page)[1]))
    assert [text for _, text in spec["x"]["ticks"]] == ["−2", "0", "2"]


def test_a_printed_slider_gives_each_frame_a_titled_panel(shown, monkeypatch):
    figures = []
    monkeypatch.setattr(
        "ntk_utils.display._slider.encode", lambda fig: figures.append(fig) or ("", 1)
    )
    slider([0, 1], {"line": [[k, k] for k in range(7)]}, values=range(7), start=1, **LABELS)
    drawn = {ax.get_title(): [line.get_ydata()[0] for line in ax.lines] for ax in figures[0].axes}
    assert drawn == {f"{LABELS['name']} = {k}": [k] for k in (0, 1, 6)}


@pytest.mark.parametrize(
    ("curve", "options", "message"),
    [
        (np.ones((3, 3)), {}, r"\(2, points\)"),
        ([1, 2], {}, "shape"),
        ([1, np.nan, 1], {}, "nan"),
        ([1, 2, 3], {"start": 2}, "start=2"),
        ([0, 0, -1], {"logy": True}, "no y is positive"),
        ([1, 2, 3], {"ylim": (1, 0)}, "ylim"),
    ],
)
def test_a_malformed_slider_is_refused(curve, options, message):
    with pytest.raises(ValueError, match=message):
        slider([0, 1, 2], {"curve": curve}, values=[1, 2], **LABELS, **options)
