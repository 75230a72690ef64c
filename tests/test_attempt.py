"""``attempt``, and the wrong answers that every exercise's checks are tried on."""

import sys

import numpy as np
import pytest
from wrong_answers import require_sound_checks

import ntk_utils as ntk
from ntk_utils.display import attempt

X = np.eye(2)
MODEL = ntk.mlp(1).init(2, width=3, rng=np.random.default_rng(0))


@pytest.mark.parametrize(
    ("result", "shape", "hint"),
    [
        (None, None, "return statement"),
        (np.ones((3, 2)), (2, 3), r"shape \(2, 3\), not an array of shape \(3, 2\)"),
        (1.0, (2,), "not one number"),
        ([1.0, np.nan], (2,), "not NaN"),
        ("1", (), "not a str"),
        ([[1], [1, 2]], (2, 2), "unlike pieces"),
        (np.array(1.0), [(), ()], "2 results"),
        ((1, [1, 2]), [(), ()], "result number 2"),
    ],
)
def test_a_slip_gets_a_hint(result, shape, hint):
    with pytest.raises(AssertionError, match=hint):
        attempt(lambda: result, shape=shape)


def test_a_sound_answer_comes_back():
    number, row, name = attempt(lambda k: (k, [k, 2], "a"), 1, shape=[(), (2,), None])
    assert (number, row.tolist(), name) == (1, [1, 2], "a")


def indirectly():
    return np.apply_along_axis(lambda row: MODEL.ntk(row[None])[0], 1, X)


@pytest.mark.parametrize("answer", [lambda: MODEL.ntk(X), indirectly])
@pytest.mark.parametrize("library", [False, ["__call__"]])
def test_the_librarys_own_answer_is_refused(answer, library):
    with pytest.raises(AssertionError, match="calls the library's ntk"):
        attempt(answer, shape=None, library=library)


@pytest.mark.parametrize("library", [True, ["__call__"], "__call__"])
def test_an_allowed_call_may_use_the_rest_of_the_library(library):
    assert np.array_equal(attempt(lambda: MODEL(X), shape=(2, 1), library=library), MODEL(X))


def test_an_error_passes_through_and_ends_the_watch():
    before = sys.gettrace()
    with pytest.raises(ZeroDivisionError):
        attempt(lambda: 1 / 0)
    assert sys.gettrace() is before


SOUND = "assert attempt(double, 21) == 42, 'Add the number to itself.'"
HIDDEN = "assert attempt(double, 4) == 8"


def try_checks(check, hidden):
    stub = "def double(x):\n    raise NotImplementedError('Exercise 1.1')"
    names = {"attempt": attempt, "double": lambda x: 2 * x}
    require_sound_checks(names, "1.1", stub, check, hidden, f"{check}\n{hidden}")


@pytest.mark.parametrize(
    ("check", "hidden", "fault"),
    [
        ("assert double(21) + 0 == 42, 'Add the number to itself.'", HIDDEN, "missing return"),
        ("assert attempt(double, 21) == 42", HIDDEN, "with a hint"),
        ("assert attempt(double, 21) > 0, 'It must be positive.'", HIDDEN, "0.37"),
        (SOUND.replace("itself", "get 42"), HIDDEN, "the hint tells"),
        (SOUND, SOUND, "repeats the answers"),
        ("assert double", HIDDEN, "never calls"),
    ],
)
def test_an_unsound_check_is_found_out(check, hidden, fault):
    try_checks(SOUND, HIDDEN)
    with pytest.raises(AssertionError, match=fault):
        try_checks(check, hidden)
