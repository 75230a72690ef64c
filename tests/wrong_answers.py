"""Try an exercise's checks on wrong answers. Runs in the chapter's kernel, after the checks."""

import ast
import contextlib
import copy
import io
import itertools
import re

import numpy as np


def require_sound_checks(names, number, stub, check, hidden, as_marked):
    """Raise unless every slip gets a hint that keeps the answer back."""
    name = ast.parse(stub).body[0].name
    solution, answers = names[name], []

    def recorded(*arguments):
        answer = solution(*arguments)
        answers.append(_map(copy.copy, answer))
        return answer

    def outcome(source, function):
        return _run(source, names | {name: function})

    assert outcome(check, recorded) is None, "The check does not pass a second time."
    error = outcome(as_marked, solution)
    assert error is None, f"As nbgrader runs them, the checks fail the solution: {error!r}."
    assert answers, f"The check never calls {name}."
    error = _run(f"{stub}\n{check}", dict(names))
    assert isinstance(error, NotImplementedError) and number in str(error), (
        f"On the stub, the check must raise the stub's NotImplementedError, naming exercise "
        f"{number}. It gave {error!r}."
    )

    def like_the_answers(change):
        replay = itertools.cycle(answers)
        return lambda *arguments: _map(change, next(replay))

    slips = {
        "a missing return": lambda *arguments: None,
        "a wrong shape": lambda *arguments: np.ones((3, 1, 7)),
        "the number 0.37": lambda *arguments: 0.37,
        "0 everywhere": like_the_answers(lambda part: _filled(part, 0)),
        "0.37 everywhere": like_the_answers(lambda part: _filled(part, 0.37)),
        "1,000 everywhere": like_the_answers(lambda part: _filled(part, 1000)),
    }
    for slip, function in slips.items():
        error = outcome(check, function)
        assert type(error) is AssertionError and len(str(error)) > 15, (
            f"On {slip}, the check must fail with a hint. It gave {error!r}."
        )
        assert not _gives_away(str(error), answers), f"On {slip}, the hint tells: {error}"
    assert outcome(hidden, like_the_answers(copy.copy)), (
        "The hidden check passes a function that repeats the answers to the visible one."
    )


def _run(source, names):
    """The error that ``source`` raises, if any. Random generators are left as they were."""
    states = [
        (rng.bit_generator, rng.bit_generator.state)
        for rng in names.values()
        if isinstance(rng, np.random.Generator)
    ]
    try:
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            exec(source, names)
    except Exception as error:
        return error
    finally:
        for generator, state in states:
            generator.state = state
    return None


def _map(change, answer):
    if isinstance(answer, tuple | list):
        return tuple(_map(change, part) for part in answer)
    return change(answer)


def _filled(part, value):
    if type(part).__name__ == "Tensor":
        return part.detach() * 0 + value
    return np.full(np.shape(part), float(value))[()]


def _gives_away(hint, answers):
    # What attempt() says holds shapes, and no values.
    if " should return " in hint:
        return False
    told = [float(number) for number in re.findall(r"(?<![\w.(])\d+(?:\.\d+)?(?![\w)])", hint)]
    parts = [part for one in answers for part in (one if isinstance(one, tuple) else [one])]
    values = [abs(float(part)) for part in parts if isinstance(part, int | float | np.number)]
    return any(np.isclose(number, value, rtol=0.02) for number in told for value in values)
