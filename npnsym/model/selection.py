"""The choice of a graph along the lasso's path.

The lasso proposes edges. It also lets in neighbours of neighbours, and the noisiest pairs first, so
each proposal is pruned by testing its edges against their own noise. What is left is refitted with
no penalty, and scored by the extended BIC of Foygel and Drton (2010).
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from npnsym.display.progress import Progress
from npnsym.inputs.matrices import Array
from npnsym.inverse.repair import with_unit_diagonal
from npnsym.model import lasso
from npnsym.model.estimation import Estimate

_GAMMA = 0.5  # of the extended BIC
_STEP, _MOST_STEPS = 0.6, 20  # from one penalty to the next
_PATIENCE = 2  # steps in a row that gain nothing
_PRUNING_GAMMA = 1 / 3  # a regression sees less of a true edge than the whole likelihood does
_MANY_EDGES, _SMALL_GAIN = 3000, 0.02  # past which a step must gain that share of their cost
_FINEST = 1.02  # ratio of two penalties
_JUMP = 0.1  # a share of the edges
_ROUGH = 0.08  # of the penalty, as the change at which a lasso on the path stops


class Step(NamedTuple):
    alpha: float
    support: Array
    ebic: float


class _Candidate(NamedTuple):
    proposal: lasso.Fit
    support: Array
    ebic: float
    fit: lasso.Fit


def _edge_cost(estimate: Estimate, gamma: float = _GAMMA) -> float:
    return log(estimate.rows) + 4 * gamma * log(len(estimate.correlation))


def _statistics(estimate: Estimate, nodes: Array) -> Array:
    """In each row: every later node's chi-squared statistic, in the regression of the first."""
    block = nodes[:, :, None], nodes[:, None, :]
    inverse = np.linalg.inv(estimate.correlation[block])
    own, diagonal = inverse[:, :1], np.einsum("nkk->nk", inverse)[:, 1:]
    links = own[:, 0, 1:]
    variance, noise = own[:, 0, :1] * diagonal - links**2, 0
    if (excess := estimate.excess[block]).any():
        # Row k and `own` turn a change in the correlations into one in link k.
        rows = inverse[:, 1:] - links[:, :, None] * (own / own[:, :, :1])
        mixed = rows * own
        noise = (rows**2 * (own**2 @ excess) + (mixed @ excess) * mixed).sum(axis=2)
    freedom = max(estimate.rows - nodes.shape[1], 0)
    return np.asarray(freedom * np.log1p(links**2 / variance) / (1 + noise / variance))


def _pruned(estimate: Estimate, proposed: Array) -> Array:
    """An edge stays while it is worth its cost. Of those that are not, the weakest go first."""
    support, cost = proposed.copy(), _edge_cost(estimate, _PRUNING_GAMMA)
    statistics, changed = np.zeros(support.shape), support.any(axis=1)
    while True:
        degrees = support.sum(axis=1)
        for degree in np.unique(degrees[changed]):
            i = np.flatnonzero(changed & (degrees == degree))[:, None]
            near = support[i[:, 0]].nonzero()[1].reshape(len(i), degree)
            statistics[i, near] = _statistics(estimate, np.hstack([i, near]))
        strength = np.where(support, (statistics + statistics.T) / 2, inf)
        if not (is_weak := strength < cost).any():
            return support
        # Two edges may stand in for each other, so a node loses only some of them in a round.
        limit = np.take_along_axis(np.sort(strength), degrees[:, None] // 4, axis=1)
        going = is_weak & (strength <= limit) & (strength <= limit.T)
        support &= ~going
        changed = going.any(axis=1)


def _candidate(estimate: Estimate, proposal: lasso.Fit, known: list[_Candidate]) -> _Candidate:
    support = _pruned(estimate, proposal.support)
    for other in known:
        if (other.support == support).all():
            return other._replace(proposal=proposal)
    fit = lasso.refit(estimate.correlation, support, 0.1 / sqrt(estimate.rows))
    return _Candidate(proposal, support, scored(estimate, proposal.alpha, fit.precision).ebic, fit)


def scored(estimate: Estimate, alpha: float, precision: Array) -> Step:
    support = (precision != 0) & ~np.eye(len(precision), dtype=bool)
    factor, failed = lapack.dpotrf(precision)
    if failed:
        return Step(alpha, support, inf)
    misfit = (estimate.correlation * precision).sum() - 2 * np.log(factor.diagonal()).sum()
    # An edge that rests on a share of the rows pays that much more.
    cost = _edge_cost(estimate) * (1 / estimate.share[support]).sum() / 2
    return Step(alpha, support, float(estimate.rows * misfit + cost))


def _best(path: list[_Candidate]) -> _Candidate:
    """Of equals, the one that needed least pruning."""
    return min(path, key=lambda own: (own.ebic, own.proposal.support.sum()))


def _jumps(upper: _Candidate, lower: _Candidate) -> bool:
    changed = abs(upper.support.sum() - lower.support.sum()) / 2
    is_wide = upper.proposal.alpha > _FINEST * lower.proposal.alpha
    return bool(is_wide and changed > max(1, _JUMP * lower.support.sum() / 2))


def _has_ended(estimate: Estimate, path: list[_Candidate]) -> bool:
    last, best = path[-1].proposal, _best(path)
    degrees, cost = last.support.sum(axis=1), _edge_cost(estimate)
    if last.alpha == 0 or degrees.max() > estimate.rows / 2 or degrees.min() == len(degrees) - 1:
        return True
    # Until the penalty is this small, a weaker part of the graph may still be waiting.
    faint = sqrt(cost / estimate.rows)
    if degrees.sum() / 2 > _MANY_EDGES:
        gain = min(own.ebic for own in path[:-1]) - best.ebic
        return last.alpha < faint and gain < _SMALL_GAIN * cost * best.support.sum() / 2
    # Beside strong correlations, an edge shows in a far smaller residual.
    is_idle = min((own.ebic for own in path[:-_PATIENCE]), default=inf) <= best.ebic
    return is_idle and last.alpha < faint / best.fit.precision.diagonal().max()


@np.errstate(all="ignore")
def _path(estimate: Estimate) -> list[_Candidate]:
    """From the empty graph down, until a smaller penalty can gain nothing."""
    correlation = estimate.correlation
    path = [_candidate(estimate, lasso.Fit.empty(correlation), [])]

    def insert(place: int, alpha: float) -> None:
        proposal = lasso.rough_lasso(correlation, alpha, path[place - 1].proposal, _ROUGH * alpha)
        path.insert(place, _candidate(estimate, proposal, path))

    with Progress(_MOST_STEPS, "penalties") as progress:
        while len(path) < _MOST_STEPS and not _has_ended(estimate, path):
            insert(len(path), _STEP * path[-1].proposal.alpha)
            progress.advance(1)
    while True:
        best = _best(path)
        place = next(k for k, own in enumerate(path) if own is best)
        gaps = [k for k in (place, place + 1) if 0 < k < len(path) and _jumps(path[k - 1], path[k])]
        if not gaps:
            return path
        insert(gaps[0], sqrt(path[gaps[0] - 1].proposal.alpha * path[gaps[0]].proposal.alpha))


def chosen(estimate: Estimate) -> tuple[Array, float, list[Step]]:
    """The best precision, its penalty, and the whole path."""
    best = _best(path := _path(estimate))
    fit = lasso.refit(estimate.correlation, best.support, lasso.TOLERANCE / 10, best.fit)
    steps = [Step(own.proposal.alpha, own.support, own.ebic) for own in path]
    return fit.precision, best.proposal.alpha, steps


def blended(estimate: Estimate, precision: Array) -> Array:
    """The graph's correlation. It is moved toward the estimate if it misses by more than noise.

    The weight is that of Ledoit and Wolf (2004), with the graph's correlation as the target. A pair
    counts, and moves, the less for the information that ties and gaps have cost it.
    """
    fitted, rho = with_unit_diagonal(np.linalg.inv(precision)), estimate.correlation
    complete = np.maximum((1 - rho**2) ** 2, 1e-12)
    trust = complete / (complete + estimate.excess)
    noise = complete[precision == 0].sum() / estimate.rows
    misfit = (trust * (rho - fitted) ** 2)[precision == 0].sum()
    if misfit <= 2 * noise:
        return fitted
    signal = (misfit - noise) / trust[precision == 0].mean()
    moved = fitted + signal / (signal + noise / trust) * (rho - fitted)
    # No direction loses more of its variance than it would under one common weight.
    values, vectors = eigh(moved, fitted)
    axes = fitted @ vectors
    return with_unit_diagonal(axes * np.maximum(values, noise / misfit) @ axes.T)
