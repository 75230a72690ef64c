"""Figures, sliders, claims and checks of exercises for notebooks. Needs the ``plot`` extra."""

try:
    import IPython  # noqa: F401
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"ntk_utils.display needs {error.name}; in the book's folder, run pip install '.[plot]'."
    ) from error

from ntk_utils.display._attempt import attempt
from ntk_utils.display._claims import ClaimError, Claims
from ntk_utils.display._figures import COLORS, show, use_style
from ntk_utils.display._report import Report
from ntk_utils.display._slider import slider

__all__ = ["COLORS", "ClaimError", "Claims", "Report", "attempt", "show", "slider", "use_style"]
