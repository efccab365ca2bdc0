"""The normal distribution function of up to four variables as a ball, by Plackett's identity.

The first variable's correlations are scaled by t, from 0 to 1. The derivative in each is the
density of that pair at its limits, times the probability of the others given the pair.
"""

from collections.abc import Sequence

from flint import acb, acb_mat, arb, ctx

from npnsym.analysis.precision import ONE, Undefined, power_of_two, within
from npnsym.elementary.enclosures import NOT_ANALYTIC
from npnsym.special.enclosures import bivariate, cdf, integral

Rows = Sequence[Sequence[acb]]


def orthant(limits: Sequence[acb], rows: Rows) -> acb:
    """Limits may be complex, and so may the correlations of up to three variables."""
    size, is_real = len(limits), all(r.imag.is_zero() for row in rows for r in row)
    if size == 1:
        return cdf(limits[0])
    if size == 2 and is_real:
        return bivariate(limits[0], limits[1], rows[0][1].real)
    minors = [acb_mat([row[:k] for row in rows[:k]]).det().real for k in range(2, size + 1)]
    if is_real and any(minor < 0 for minor in minors):
        raise Undefined
    if not (all(minor > 0 for minor in minors) if is_real else size < 4):
        return NOT_ANALYTIC
    # The path is farthest from a singular matrix for the variable that is least tied to the others.
    first = min(range(size), key=lambda k: abs(complex(acb_mat(rows).inv(True)[k, k])))
    others = [k for k in range(size) if k != first]
    rest = orthant([limits[k] for k in others], [[rows[j][k] for k in others] for j in others])
    start = cdf(limits[first]) * rest
    paths = [_Path(limits, rows, first, j, is_real) for j in others if not rows[first][j].is_zero()]
    share = power_of_two(6 - ctx.prec) / (minors[-1].lower() if is_real else ONE)
    height = max((abs(path(acb(0.5), False)).upper() for path in paths), default=ONE)
    tolerance = (start.abs_upper().max(height) * share).upper()
    return start + integral(
        lambda t, analytic: sum((path(t, analytic) for path in paths), acb(0)),
        arb(0),
        ONE,
        share.upper(),
        tolerance,
    )


class _Path:
    """The term for the correlation of the variables i and j."""

    def __init__(self, limits: Sequence[acb], rows: Rows, i: int, j: int, is_real: bool) -> None:
        self._h, self._k, self._r, self._is_real = limits[i], limits[j], rows[i][j], is_real
        self._scale = self._r * (-self._k * self._k / 2).exp() / (2 * arb.pi())
        # The others given X_j: their limits, their covariance, and that with X_i.
        others = [a for a in range(len(limits)) if a not in (i, j)]
        self._gaps = [limits[a] - rows[a][j] * self._k for a in others]
        self._cov = [[rows[a][b] - rows[a][j] * rows[b][j] for b in others] for a in others]
        self._gains = [rows[i][a] - self._r * rows[a][j] for a in others]
        self._explained = self._length_squared(self._gains)
        self._drift = self._length_squared([acb(gap.imag) for gap in self._gaps]).abs_upper().sqrt()

    def _length_squared(self, vector: list[acb]) -> acb:
        if not vector:
            return acb(0)
        return (acb_mat([vector]) * acb_mat(self._cov).inv(True) * acb_mat([vector]).transpose())[
            0, 0
        ]

    def __call__(self, t: acb, analytic: bool) -> acb:
        spread = 1 - t * t * self._r * self._r
        if not (spread.real > 0 or spread.imag > 0 or spread.imag < 0):
            return NOT_ANALYTIC
        gap = self._h - t * self._r * self._k
        weight = self._scale * (-gap * gap / (2 * spread)).exp() * spread.rsqrt()
        shift, shrink = t * gap / spread, t * t / spread
        if self._is_real and (analytic or t.rad() > power_of_two(-ctx.prec // 2)):
            size = within(self._bound(shift, shrink))
            return weight * acb(size, size)
        return weight * self._probability(shift, shrink) if self._gaps else weight

    def _probability(self, shift: acb, shrink: acb) -> acb:
        spreads = [self._cov[a][a] - shrink * gain * gain for a, gain in enumerate(self._gains)]
        if not all(s.real > 0 or s.imag > 0 or s.imag < 0 for s in spreads):
            return NOT_ANALYTIC
        scales = [spread.rsqrt() for spread in spreads]
        limits = [(g - shift * w) * s for g, w, s in zip(self._gaps, self._gains, scales)]
        if len(limits) == 1:
            return cdf(limits[0])
        r = (self._cov[0][1] - shrink * self._gains[0] * self._gains[1]) * scales[0] * scales[1]
        return bivariate(limits[0], limits[1], r.real)

    def _bound(self, shift: acb, shrink: acb) -> arb:
        """Of the probability on a box of t: the integral of its density's size over all space.

        Once the others are whitened, t moves their law along one direction alone.
        """
        var = 1 - shrink * self._explained
        if not (least := var.real.lower()) > 0:
            return arb.pos_inf()
        drift = self._drift + shift.imag.abs_upper() * self._explained.abs_upper().sqrt()
        return (var.abs_upper() / least).sqrt() * (drift * drift / (2 * least.min(ONE))).exp()
