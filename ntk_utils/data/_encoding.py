"""The scikit-learn transformer that turns a problem's input columns into an array."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ntk_utils._checks import Array
from ntk_utils.data._outliers import is_skewed, tame_range

_DAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970
_PERIODS = {"season": 365.2425, "time of day": 1.0}


def make_encoder(
    x: pd.DataFrame, cycles: dict[str, list[str]], max_levels: int, *, spared: list[str] | None
) -> Any:
    """With ``spared``, a pipeline that first tames every other numeric column."""
    numeric = np.array([dtype.kind == "f" for dtype in x.dtypes])
    # Taming adds columns, so they are picked by their type.
    numbers = numeric if spared is None else make_column_selector(dtype_include=float)
    labels = ~numeric if spared is None else make_column_selector(dtype_exclude=float)
    fill = SimpleImputer(strategy="median", keep_empty_features=True)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=max_levels, sparse_output=False
    )
    calendars = [
        (f"calendar {place}", Calendar(kinds), [name])
        for place, (name, kinds) in enumerate(cycles.items())
        if kinds
    ]
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(fill, StandardScaler()), numbers),
            ("gaps", MissingIndicator(error_on_new=False), numbers),
            ("labels", one_hot, labels),
            *calendars,
        ]
    )
    return columns if spared is None else make_pipeline(Tamer(spared), columns)


class Calendar(TransformerMixin, BaseEstimator):
    """From days since 1970 to a 0/1 input for each weekday, and points on the other cycles."""

    def __init__(self, cycles: list[str]) -> None:
        self.cycles = cycles

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        self.names_ = [f"{x.columns[0]} {part}" for part in self._inputs(np.zeros(1))]
        return self

    def transform(self, x: pd.DataFrame) -> Array:
        inputs = self._inputs(x.iloc[:, 0].to_numpy())
        return np.nan_to_num(np.column_stack(list(inputs.values())).astype(float))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.names_, dtype=object)

    def _inputs(self, days: Array) -> dict[str, Array]:
        inputs: dict[str, Array] = {}
        for cycle in self.cycles:
            if cycle == "weekday":
                inputs |= {day: np.floor(days) % 7 == k for k, day in enumerate(_DAYS)}
            else:
                angle = 2 * np.pi * days / _PERIODS[cycle]
                inputs |= {f"{cycle} cos": np.cos(angle), f"{cycle} sin": np.sin(angle)}
        return inputs


class Tamer(TransformerMixin, BaseEstimator):
    """Move wild cells to the edge of their column, and add the logarithms of skewed columns."""

    def __init__(self, spared: list[str]) -> None:
        self.spared = spared

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        names = x.select_dtypes(float).columns
        self.ranges_ = {name: tame_range(x[name]) for name in names if name not in self.spared}
        tamed = self._clip(x)
        # Half the least positive cell stands in for those that have no logarithm.
        self.floors_ = {
            name: tamed[name][tamed[name] > 0].min() / 2
            for name in names
            if is_skewed(tamed[name]) and f"log({name})" not in x
        }
        self.names_ = [*x, *(f"log({name})" for name in self.floors_)]
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.names_, dtype=object)

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        x = self._clip(x)
        logs = {f"log({n})": np.log(x[n].clip(lower=floor)) for n, floor in self.floors_.items()}
        return pd.concat([x, pd.DataFrame(logs, index=x.index)], axis=1)

    def _clip(self, x: pd.DataFrame) -> pd.DataFrame:
        x = x.copy()
        for name, (low, high, least, greatest) in self.ranges_.items():
            x[name] = np.select([x[name] < low, x[name] > high], [least, greatest], x[name])
        return x
