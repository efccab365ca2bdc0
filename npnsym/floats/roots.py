"""One bracketed root finder, for many equations at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npnsym.errors import PrecisionError
from npnsym.inputs.matrices import Array

# From points and the equations that they belong to: the residuals, and their slopes if known.
Residual = Callable[[Array, Array], tuple[Array, Array | None]]

_MOST_STEPS = 2500
_CHORD = 1e-4  # of a root's size: the longest over which a slope is trusted


def solve(
    residual: Residual, below: Array, above: Array, start: Array, tolerance: Any = 2e-15
) -> Array:
    """Each root, between a point where its residual is negative and one where it is positive.

    A Newton or secant step is taken while it stays inside and keeps shrinking; else the bracket is
    halved. `tolerance` is relative. The arrays may hold floats or mpmath numbers.
    """
    roots, rows, point = start.copy(), np.arange(len(start)), start
    last_point = last_value = None
    last_step = older_step = abs(above - below)
    for _ in range(_MOST_STEPS):
        if not len(rows):
            return roots
        value, slope = residual(point, rows)
        below, above = np.where(value < 0, point, below), np.where(value < 0, above, point)
        if is_secant := slope is None and last_point is not None:
            slope = (value - last_value) / (point - last_point)
        guess = middle = (below + above) / 2
        if slope is not None:
            usable = (abs(slope) > 0) & (abs(slope) < np.inf)
            guess = point - value / np.where(usable, slope, 1)
            inside = ((guess - below) * (guess - above) <= 0) & (
                2 * abs(guess - point) <= older_step
            )
            guess = np.where(usable & inside, guess, middle)
        if is_secant:
            # A chord from afar can be so steep that its step looks like the end. Take a short one.
            short = _CHORD * abs(point)
            stalled = (abs(guess - point) <= tolerance * abs(point)) & (last_step > 2 * short)
            aside = np.where(middle > point, point + short, point - short)
            guess = np.where(stalled, np.where(abs(middle - point) > short, aside, middle), guess)
        guess = np.where(value == 0, point, guess)
        roots[rows], step = guess, abs(guess - point)
        going = step > tolerance * abs(guess) + 1e-300
        rows, below, above, older_step = rows[going], below[going], above[going], last_step[going]
        last_point, last_value, last_step, point = (
            point[going],
            value[going],
            step[going],
            guess[going],
        )
    raise PrecisionError("A root could not be found. Ask for fewer digits.")
