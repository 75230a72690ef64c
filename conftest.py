"""How nbval treats the chapters."""

import os

import pytest

from tools import cells, contents, homework
from tools.cache import Recording
from tools.project import ROOT, Project

_RECORDING = pytest.StashKey[Recording]()
_WRONG_ANSWERS = ROOT / "tests/wrong_answers.py"


def pytest_configure(config):
    # As run.py does, or a chapter's report would land among the notebooks.
    os.environ.setdefault("NTK_BOOK_OUTPUT", str(config.rootpath / "_build"))
    if config.getoption("nbval", False):
        os.environ.pop("MPLBACKEND", None)  # it would keep figures out of the recorded outputs


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        # Each HTML output has a plain-text twin that is compared; stderr holds progress bars.
        collector.skip_compare += ("text/html", "stderr")
        project = Project(collector.config.rootpath)
        if collector.config.getoption("nbval") and collector.path in project.chapters():
            collector.stash[_RECORDING] = Recording(project, collector.path)


def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item, "cell"):
            item.output_timeout = 60  # nbval's five seconds are too few on a busy machine
            if "announce" in cells.tags(item.cell):
                item.options["check"] = False  # it prints where this machine put a file


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """After an exercise's hidden check, try its checks on wrong answers, in the same kernel.

    A cell that fails raises at the ``yield``, and so is not recorded.
    """
    result = yield
    if hasattr(item, "cell") and "hidden-check" in cells.tags(item.cell):
        for exercise in contents.exercises(item.parent.nb, item.path.stem):
            if exercise.tagged("hidden-check") == [item.cell]:
                _try_wrong_answers(item, exercise)
    if recording := item.parent.stash.get(_RECORDING, None):
        recording.add(item.cell_num, item.test_outputs)
    return result


def _try_wrong_answers(item, exercise):
    sources = [exercise.tagged(tag)[0].source for tag in ("stub", "check", "hidden-check")]
    sources.append(homework.check_source(exercise, hidden=True))
    reply = item.parent.kernel.kc.execute(
        f"__import__('runpy').run_path({str(_WRONG_ANSWERS)!r})['require_sound_checks']"
        f"(dict(globals()), {exercise.number!r}, *{sources!r})",
        silent=True,
        stop_on_error=False,
        reply=True,
        timeout=item.config.option.nbval_cell_timeout,
    )["content"]
    if "ename" in reply:
        item.raise_cell_error(f"Exercise {exercise.number}: {reply['ename']}: {reply['evalue']}")
