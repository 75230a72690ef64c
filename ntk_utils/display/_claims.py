"""State a result, test it against a criterion, and record it."""

import math
import numbers
from collections.abc import Mapping
from html import escape
from types import MappingProxyType
from typing import Any

import numpy as np

from ntk_utils._checks import require_choice
from ntk_utils.display._figures import COLORS
from ntk_utils.display._output import publish, require_text

DOES_NOT_HOLD = "does not hold at these settings"
# nbval.cfg blanks a line that ends with this.
_UNSTABLE = " [digits vary between machines]"
_VERDICT_COLORS = {
    "reproduced": COLORS.nngp,
    "conditional": COLORS.ntk,
    "not reproduced": COLORS.measured,
}


class ClaimError(AssertionError):
    """A claim failed its criterion at the chapter's own settings."""


class Claims:
    """The results that one chapter asserts.

    Parameters
    ----------
    chapter : str
        The notebook's name.
    namespace : mapping
        The notebook's variables: pass ``globals()``.
    **settings
        The chapter's own values of its parameters, without ``seed``. If ``namespace`` holds
        other values when a claim is checked, a claim that fails says so instead of raising.

    Examples
    --------
    >>> claims = Claims("04-concentration", {"networks": 200}, networks=200)
    >>> claims.check(
    ...     "The variance falls as 1/width.", quantity="slope", measured=-0.97, near=-1, within=0.15
    ... )
    Reproduced: The variance falls as 1/width.
      slope = -0.97; criterion: within 0.15 of -1
    """

    # A pickle leaves out the notebook's variables, and keeps the last comparison with them.
    _namespace: Mapping[str, Any] | None = None
    _outcomes: Mapping[str, str] = MappingProxyType({})

    def __init__(self, chapter: str, namespace: Mapping[str, Any], /, **settings: Any) -> None:
        require_text(chapter=chapter)
        if "seed" in settings:
            raise ValueError("seed is not a setting: claims hold under any seed. Leave it out.")
        for name in settings:
            if name not in namespace:
                raise ValueError(f"{name} is not defined; set it in the parameters cell first.")
        self._chapter, self._namespace, self._settings = chapter, namespace, settings
        self._own_settings = self._at_own_settings()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_namespace": None, "_own_settings": self._at_own_settings()}

    def _at_own_settings(self) -> bool:
        if self._namespace is None:
            return self._own_settings
        return all(_same(self._namespace.get(name), own) for name, own in self._settings.items())

    def check(
        self,
        statement: str,
        *,
        quantity: str,
        measured: float,
        near: float | None = None,
        within: float | None = None,
        below: float | None = None,
        above: float | None = None,
        verdict: str = "reproduced",
        stable: bool = True,
    ) -> None:
        """Show and record a claim.

        Parameters
        ----------
        statement, quantity : str
            The claim, and the name of what was measured, in plain text.
        measured : float
            The measurement. NaN fails every criterion.
        near, within : float, optional
            Require ``abs(measured - near) <= within``.
        below, above : float, optional
            Require ``measured < below``, ``measured > above``, or both.
        verdict : {"reproduced", "conditional", "not reproduced"}
            What it means for the published result when the criterion holds.
        stable : bool
            False if the digits differ between machines; nbval then compares only the verdict.

        Raises
        ------
        ClaimError
            If the criterion fails at the chapter's own settings.
        """
        require_text(statement=statement, quantity=quantity)
        require_choice(verdict, "verdict", _VERDICT_COLORS)
        value = _as_float(measured, "measured")
        holds, criterion = _judge(value, near, within, below, above)
        shown = _format(value)
        evidence = f"{quantity} = {shown}; criterion: {criterion}"
        outcome = verdict if holds else DOES_NOT_HOLD
        self._outcomes = {**self._outcomes, statement: outcome}
        if not holds and self._at_own_settings():
            raise ClaimError(f"{statement} Measured {evidence}.")

        color = _VERDICT_COLORS.get(outcome, COLORS.baseline)
        # The statement is what was seen, so a bare "Not reproduced:" would seem to deny it.
        lead = outcome.capitalize() + (". Seen instead" if outcome == "not reproduced" else "")
        html = (
            f'<div style="border-left: 4px solid {color}; padding: 0.3em 0.8em">'
            f"<strong>{lead}:</strong> {escape(statement)}<br>"
            f"<small>{escape(evidence)}</small></div>"
        )
        text = f"{lead}: {statement}\n  {evidence}{'' if stable else _UNSTABLE}"
        record = {
            "kind": "claim",
            "chapter": self._chapter,
            "statement": statement,
            "quantity": quantity,
            # JSON has no NaN or infinity.
            "measured": float(f"{value:.6g}") if math.isfinite(value) else None,
            "shown": shown,
            "criterion": criterion,
            "verdict": outcome,
        }
        publish({"text/html": html, "text/plain": text}, record)

    def summary(self) -> None:
        """Print how many of the claims checked so far hold, and those that do not.

        Examples
        --------
        >>> claims = Claims("04-concentration", {"networks": 2}, networks=200)
        >>> claims.check("It is small.", quantity="gap", measured=3, below=1)
        Does not hold at these settings: It is small.
          gap = 3; criterion: below 1
        >>> claims.summary()
        Claims that hold: 0 of 1.
        Does not hold: It is small.
        """
        failed = [claim for claim, outcome in self._outcomes.items() if outcome == DOES_NOT_HOLD]
        print(f"Claims that hold: {len(self._outcomes) - len(failed)} of {len(self._outcomes)}.")
        for claim in failed:
            print(f"Does not hold: {claim}")


def _judge(
    value: float, near: float | None, within: float | None, below: float | None, above: float | None
) -> tuple[bool, str]:
    if (near is None) != (within is None):
        raise ValueError(f"near={near} and within={within} go together; pass both or neither.")
    tests = []
    if near is not None:
        near, within = _as_float(near, "near"), _as_float(within, "within")
        tests.append((abs(value - near) <= within, f"within {_format(within)} of {_format(near)}"))
    if above is not None:
        above = _as_float(above, "above")
        tests.append((value > above, f"above {_format(above)}"))
    if below is not None:
        below = _as_float(below, "below")
        tests.append((value < below, f"below {_format(below)}"))
    if not tests:
        raise ValueError("The claim has no criterion; pass near= and within=, below= or above=.")
    return all(holds for holds, _ in tests), " and ".join(words for _, words in tests)


def _as_float(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"{name}={value!r} is not one real number; reduce it to one, such as a max."
        )
    return float(value)


def _format(value: float) -> str:
    if value.is_integer() and abs(value) < 1e7:
        return str(int(value))
    return f"{value:.4g}"


def _same(first: Any, second: Any) -> bool:
    """Equality that takes a list, a tuple and an array of the same values as the same."""
    sequences = (list, tuple, range, np.ndarray)
    if isinstance(first, sequences) and isinstance(second, sequences):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, sequences) or isinstance(second, sequences):
        return False
    return bool(first == second)
