"""How a command reports that it did not finish."""

import re

INTERRUPTED = 130


class BookError(Exception):
    """A failure whose message tells the reader all there is to know: shown with no traceback."""


def strip_colors(text: str) -> str:
    """Another program's error, fit to be searched and quoted."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
