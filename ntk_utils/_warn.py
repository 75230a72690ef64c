"""Warnings that point at the user's own line."""

import inspect
import traceback
import warnings
from pathlib import Path

_PACKAGE = Path(__file__).parent


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside this package, however deep the call that found trouble."""
    # From Python 3.12 this is warnings.warn(skip_file_prefixes=...).
    level = 1
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if not Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)
