"""From a table to inputs and a target."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from ntk_utils.data import make_problem, read_table

ROWS = 60


@pytest.fixture
def table(tmp_path):
    def table(**columns):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(
            {"size": rng.normal(size=len(columns.get("y", range(ROWS)))), **columns}
        )
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv")

    return table


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (np.linspace(0, 1, ROWS), "regression"),
        (np.arange(ROWS) % 11, "regression"),
        (np.arange(ROWS) % 3, "classification"),
        ([0.5, 1.5] * 30, "classification"),
        (["<b>", "$x$"] * 30, "classification"),
    ],
)
def test_the_task_is_detected(table, values, task):
    problem = make_problem(table(y=values), "y")
    assert problem.task == task
    assert len(set(problem.y)) == len(set(values))


def test_the_task_can_be_overridden(table):
    grades = np.arange(ROWS) % 3
    np.testing.assert_array_equal(make_problem(table(y=grades), task="regression").y, grades)


@pytest.mark.parametrize(("name", "target"), [("Rent", " rent"), ("2020", 2020), ("1.50", 1.5)])
def test_targets_as_a_command_line_passes_them(table, name, target):
    assert make_problem(table(**{name: np.arange(ROWS) % 7}), target).target == name


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.arange(ROWS), {"target": "z"}, "target='z' .* columns are 'size', 'y'"),
        (np.arange(ROWS), {"ignore": ["size"]}, "no column to predict"),
        (np.arange(ROWS), {"task": "classification"}, "too many classes"),
        (["a", "b"] * 30, {"task": "regression"}, "holds text"),
        ([1] * ROWS, {}, "one value"),
        ([1, 2, None] * 10 + [None] * 30, {}, "20 rows"),
    ],
)
def test_refusals(table, values, options, message):
    with pytest.raises(ValueError, match=message):
        make_problem(table(y=values), **options)


def test_columns_that_cannot_help_are_left_out(table):
    rows = np.arange(ROWS)
    names = [f"person {row}" for row in rows]
    found = table(n=rows, userId=rows * 7, name=names, one=1, gap=None, age=rows + 18, y=rows % 2)
    problem = make_problem(found)
    assert list(problem.x) == ["size", "age"]
    assert problem.columns["use"].str.startswith("left out").sum() == 5


def test_sampling_keeps_rows_whole_and_says_so(table):
    values = np.arange(ROWS) / 4
    problem = make_problem(table(twice=2 * values, y=values), max_rows=40, rng=1)
    np.testing.assert_array_equal(problem.x["twice"], 2 * problem.y)
    assert len(set(problem.y)) == 40
    assert "A random 40 of the 60 rows" in " ".join(problem.notes)
    assert "'twice' gives the target away" in " ".join(problem.notes)


def test_the_encoder_learns_from_training_rows_only(table):
    weight = [1.0, 2.0, 6.0] * 10 + [1000.0, None] * 15
    colour = ["red", "blue", None] * 10 + ["green"] * 30
    problem = make_problem(table(weight=weight, colour=colour, y=np.arange(ROWS)), ignore="size")
    encoded = problem.encoder().fit(problem.x[:30]).transform(problem.x[30:32])
    scaled = (np.array([1000, 2]) - 3) / np.std([1, 2, 6])  # 2 is the training median
    np.testing.assert_allclose(encoded, np.column_stack([scaled, np.zeros((2, 3))]))


def linear_score(problem, **options):
    model = make_pipeline(problem.encoder(**options), LinearRegression())
    folds = KFold(shuffle=True, random_state=0)
    return cross_val_score(model, problem.x, problem.y, cv=folds).min()


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        ("customer_no", np.arange(1001, 1601), False),
        ("Kunde", np.random.default_rng(0).permutation(600) + 1001, False),
        ("Invoice Nr.", np.arange(ROWS) * 3 + 70, False),
        ("order number", np.arange(1001, 1061), False),
        ("year", np.arange(1750, 2024), True),
        ("atomic number", np.arange(3, 93), True),
        ("Reynolds number", 100 * np.arange(1, 61) ** 2, True),
        ("visitor_number", np.random.default_rng(0).permutation(999)[:ROWS], True),
    ],
)
def test_a_running_number_is_left_out_unless_it_is_kept(table, name, values, used):
    found = table(**{name: values}, y=values % 13)
    problem = make_problem(found)
    assert (name in problem.x) == used
    assert (f"{name!r} is left out" in " ".join(problem.notes)) != used
    assert name in make_problem(found, keep=name).x


def test_each_column_shows_its_range(table):
    days = pd.date_range("2024-01-01", periods=ROWS)
    problem = make_problem(table(day=days, town=["a", "b"] * 30, y=np.arange(ROWS) / 2))
    assert list(problem.columns["range"][1:]) == ["2024-01-01 to 2024-02-29", "", "0 to 29.5"]


@pytest.mark.parametrize("wild", [[6500], [-6500], [6500, 7000, 1e12]])
def test_wild_cells_are_named_and_withstood_in_training_and_in_testing(table, wild):
    area = np.random.default_rng(1).integers(30, 151, 600).astype(float)
    rent = 10 * area
    area[5 : 5 + len(wild)] = wild
    found = table(area=area, y=rent)
    problem = make_problem(found)
    assert f"'area': {wild[0]} in row 7" in " ".join(problem.notes)
    assert "from 30 to 150" in " ".join(problem.notes)
    assert linear_score(problem) < 0.1 < 0.85 < linear_score(problem, robust=True)
    kept = make_problem(found, keep="area")
    assert "Wild" not in " ".join(kept.notes)
    assert linear_score(kept, robust=True) < 0.1


def test_long_tails_and_rare_flags_are_not_wild(table):
    income = np.exp(np.linspace(0, 12, 600))
    problem = make_problem(table(income=income, flag=np.arange(600) < 3, y=np.arange(600) % 17))
    tamed = problem.encoder(robust=True)[0].fit_transform(problem.x)
    pd.testing.assert_frame_equal(tamed.drop(columns="log(income)"), problem.x)


def test_a_far_group_is_noted_and_left_as_it_is(table):
    dose = np.append(np.linspace(0, 2, 574), np.linspace(20, 60, 26))
    problem = make_problem(table(dose=dose, y=np.arange(600) % 17))
    assert "too many to be slips, in column 'dose': 20 in row 576" in " ".join(problem.notes)
    np.testing.assert_allclose(
        problem.encoder(robust=True)[0].fit_transform(problem.x)["dose"], dose
    )


def test_one_refund_does_not_take_away_the_logarithm(table):
    income = np.random.default_rng(1).lognormal(10, 1.5, 600)
    problem = make_problem(table(income=np.append(-200, income[1:]), y=np.log(income)))
    assert linear_score(problem, robust=True) > 0.8


def test_a_target_that_is_linear_in_a_logarithm_is_fitted_by_a_line(table):
    income = np.random.default_rng(1).lognormal(10, 1.5, 600)
    problem = make_problem(table(income=income, y=np.log(income)))
    assert linear_score(problem) < 0.5 < 0.99 < linear_score(problem, robust=True)


@pytest.mark.parametrize(
    ("step", "effect"),
    [
        ("D", lambda days: days.day_of_week >= 5),
        ("W", lambda days: np.cos(2 * np.pi * days.day_of_year / 365.25)),
        ("h", lambda days: np.sin(2 * np.pi * days.hour / 24)),
    ],
)
@pytest.mark.parametrize("robust", [False, True])
def test_the_cycles_of_the_calendar_can_be_learned(table, step, effect, robust):
    days = pd.date_range("2023-01-01", periods=300, freq=step)
    problem = make_problem(table(day=days, y=1.0 * np.array(effect(days))), task="regression")
    assert (list(problem.x), problem.dates) == (["size", "day"], ("day",))
    assert linear_score(problem, robust=robust) > 0.99
    encoder = problem.encoder(robust=robust).fit(problem.x)
    assert len(encoder.get_feature_names_out()) == encoder.transform(problem.x).shape[1]
