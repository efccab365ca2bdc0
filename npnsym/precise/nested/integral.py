"""The nested rules: each level takes all its integrals at once, and refines their panels."""

from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, constant
from npnsym.analysis.precision import precision, within
from npnsym.errors import InputError, PrecisionError
from npnsym.inputs.laws import MultiNormal
from npnsym.precise.nested.kinks import Cuts, Edge, cuts_for
from npnsym.precise.nested.numbers import Numbers, legendre, legendre_in_angle, tanh_sinh
from npnsym.precise.nested.spray import spray
from npnsym.precise.nested.whitening import Whitened, whitened
from npnsym.precise.work import Work

MOST_DIMENSIONS = 4
FLOAT_BITS = 46  # that floats can be asked for; and all there is past two dimensions

_ORDERS = np.array([6, 8, 10, 12, 16, 20, 24, 30, 36, 44, 54, 66, 80, 100, 128, 160, 200, 256, 320])
_RULES = {Edge.KINK: legendre, Edge.ROOT: legendre_in_angle, Edge.SINGULAR: tanh_sinh}
_CHUNK = 100_000  # nodes
# Each run has its own cut and its own orders, so that no two agree by chance.
_CENTRES = (0.1317, -0.2113, 0.3271, -0.0719)
_FIRST_TOLERANCE, _LEAST_TOLERANCE = 1e-4, 1e-60
_SLACK = 30  # by which a run usually beats its tolerance
_MOST_RUNS = 10


def dimension(h: sp.Expr, law: MultiNormal) -> int:
    """The most that any of its terms leaves."""
    return max(len(part.variables) for part in _parts(h, law, False))


def require_finite(h: sp.Expr, law: MultiNormal) -> None:
    for part in _parts(h, law, False):
        if 0 < len(part.variables) <= MOST_DIMENSIONS:
            spray(part).require_decay()


def mean(h: sp.Expr, law: MultiNormal, bits: int, backward: bool = False, share: float = 1) -> arb:
    """To `bits` bits, or as many as floats or the work budget allow.

    Going `backward` takes the variables in another order, and so other nodes.
    """
    parts = _parts(h, law, backward)
    if (most := max(len(part.variables) for part in parts)) > MOST_DIMENSIONS:
        raise InputError(
            f"h leaves {most} dimensions to integrate over, which is past the limit of "
            f"{MOST_DIMENSIONS}. Use fewer variables, or a function with a closed form."
        )
    own = (
        _mean(p, min(bits, FLOAT_BITS + 4) if len(p.variables) > 2 else bits, share) for p in parts
    )
    with precision(bits + 32):
        return sum(own, arb(0))


def _parts(h: sp.Expr, law: MultiNormal, backward: bool) -> list[Whitened]:
    """Term by term, if each then needs fewer dimensions."""
    whole = whitened(h, law, backward)
    if len(whole.variables) < 3 or not h.is_Add:
        return [whole]
    parts = [whitened(term, law, backward) for term in h.args]
    return parts if all(len(p.variables) < len(whole.variables) for p in parts) else [whole]


@lru_cache(maxsize=256)
def _mean(integrand: Whitened, bits: int, share: float) -> arb:
    if not integrand.variables:
        return constant(integrand.h, bits, most=4 * bits)
    sample = spray(integrand)
    sample.require_decay()
    cuts = cuts_for(integrand.h, sample)
    numbers = Numbers(bits <= FLOAT_BITS or len(cuts) > 2)
    mass, relative, boosts = sample.mass or 1.0, _FIRST_TOLERANCE, [1.0] * len(cuts)
    best, before = arb(0, arb.pos_inf()), None
    with (
        Work(bits, share * (2 if len(cuts) > 3 else 1)) as work,
        precision(bits + 32),
        np.errstate(all="ignore"),
    ):
        noise = 2.0 ** (2 - numbers.bits)
        for run in range(_MOST_RUNS):
            rough = Numbers(numbers.in_floats or relative > 1e-13)
            try:
                found = _Run(integrand, cuts, rough, boosts, run, mass, work).total(relative * mass)
            except PrecisionError:
                if best.rel_accuracy_bits() < 20:
                    raise
                break
            value, allowed = arb(found.value[0]).mid(), relative * mass
            mass = float(found.mass[0])
            if before is not None:
                best = value + within(
                    2 * abs(value - before) + float(found.doubt[0]) + noise * mass
                )
                if mass and (best.rel_accuracy_bits() >= bits or allowed <= 2 * noise * mass):
                    break
            if not mass:  # a gate may open only far out
                best = value + within(arb(allowed))
                if allowed < _LEAST_TOLERANCE:
                    break
                mass, before = allowed * _LEAST_TOLERANCE**0.5, value
                continue
            wanted = max(2.0 ** -(bits + 2) * abs(float(value)) / mass, noise)
            reached = min(allowed / mass, 1.0)
            relative = min(max(_SLACK * wanted, reached**2.2), reached / 20, _FIRST_TOLERANCE)
            before = value
    return best


class _Found(NamedTuple):
    """For each outer point: the integral, that of its size, and the error that was left in it."""

    value: Any
    mass: Any
    doubt: Any


class _Panels(NamedTuple):
    """In the standardised variable. `owner` is the outer point to which each belongs."""

    owner: Any
    lower: Any
    upper: Any
    order: Any
    edge: Any

    @property
    def singular(self) -> Any:
        return self.edge == Edge.SINGULAR

    def where(self, chosen: Any) -> "_Panels":
        return _Panels(*(column[chosen] for column in self))


def _joined(parts: list[_Panels]) -> _Panels:
    return _Panels(*map(np.concatenate, zip(*parts)))


class _Run:
    """`boosts` say how far each level's orders have had to exceed those for a constant."""

    def __init__(
        self,
        integrand: Whitened,
        cuts: list[Cuts],
        numbers: Numbers,
        boosts: list[float],
        index: int,
        mass: float,
        work: Work,
    ) -> None:
        self._integrand, self._cuts, self._numbers, self._work = integrand, cuts, numbers, work
        self._boosts, self._index, self._mass = boosts, index, mass
        self._deviations = [numbers.constant(ball(var).sqrt()) for var in integrand.variances]
        self._density = numbers.constant((2 * arb.pi()).rsqrt())
        self._most_order = _ORDERS[max(44, 0.7 * numbers.bits) >= _ORDERS][-1]
        self._operations = 10 + len(set(sp.preorder_traversal(integrand.h)))

    def total(self, tolerance: float) -> _Found:
        reach = spray(self._integrand).reach(tolerance / 4)
        found = self._level(0, {}, np.array([reach**2]), np.array([tolerance]))
        if not np.isfinite(found.mass[0]):
            raise PrecisionError("h is not real, or is infinite, at a point that matters. Clip it.")
        return found

    def _level(self, k: int, outer: dict[sp.Symbol, Any], room: Any, tolerance: Any) -> _Found:
        """Over the k-th variable and those inside it, within a ball of squared radius `room`."""
        size, panels = len(room), self._first_panels(k, outer, np.sqrt(room), tolerance)
        total = _Found(self._numbers.of(np.zeros(size)), np.zeros(size), np.zeros(size))
        for attempt in count():
            if not len(panels.owner):
                break
            failed = []
            kinds = len(Edge) * panels.order + panels.edge
            for kind in np.unique(kinds):
                own, order = panels.where(kinds == kind), kind // len(Edge)
                for start in range(0, len(own.owner), step := _CHUNK // order):
                    part = own.where(slice(start, start + step))
                    found, estimate = self._rule(k, part, outer, room, tolerance)
                    done = self._is_done(part, found, estimate, tolerance)
                    left = np.where(estimate > tolerance[part.owner], estimate, 0)
                    for sums, values in zip(total, (found.value, found.mass, found.doubt + left)):
                        np.add.at(sums, part.owner[done], values[done])
                    failed.append(self._refined(part.where(~done)))
            if not attempt and sum(len(p.owner) for p in failed) > 0.3 * len(panels.owner):
                self._boosts[k] = min(1.2 * self._boosts[k], 3)
            panels = _joined(failed)
        return total

    def _first_panels(
        self, k: int, outer: dict[sp.Symbol, Any], reach: Any, tolerance: Any
    ) -> _Panels:
        numbers, deviation = self._numbers, self._deviations[k]
        self._work.spend(len(reach) * self._cuts[k].cost * 10 * Numbers(True).cost)
        centre = np.full(len(reach), _CENTRES[self._index % len(_CENTRES)])
        marks = [(numbers.of(z), Edge.KINK) for z in (-reach, reach, centre)]
        for y, edge in self._cuts[k](outer, reach * float(deviation), numbers):
            z = y / deviation
            marks += [
                (z, edge),
                *((z + side, Edge.KINK) for side in (-1, 1) if edge is Edge.SINGULAR),
            ]
        edges = np.stack([z for z, _ in marks], axis=1)
        inside = abs(edges.astype(float)) <= reach[:, None]
        edges = np.where(inside, edges, edges[:, 1:2])
        ranks = np.argsort(edges.astype(float))
        edges = np.take_along_axis(edges, ranks, axis=1)
        half = abs(np.diff(edges).astype(float)) / 2
        owner, place = np.nonzero(half > 2.0 ** -(numbers.bits + 8))
        lower, upper, half = edges[owner, place], edges[owner, place + 1], half[owner, place]
        kinds = np.zeros(len(owner), dtype=int)
        for z, edge in (mark for mark in marks if mark[1]):
            gap = abs(z.astype(float)[owner] - lower.astype(float) - half) - half
            kinds = np.maximum(kinds, edge * (gap < 0.2 * np.minimum(half, 1)))
        nearest = np.maximum(0, np.maximum(lower.astype(float), -upper.astype(float)))
        nats = np.maximum(
            np.log(self._mass * np.minimum(half, 1) / tolerance[owner]) - nearest**2 / 2, 1
        )
        wanted = 3 + 0.55 * half * np.sqrt(nats) + 0.35 * nats / np.log(np.e + 8 / half)
        wanted *= self._boosts[k] * np.where(kinds == Edge.ROOT, 1.3, 1)
        wanted = np.where(kinds == Edge.SINGULAR, np.minimum(14 + 1.4 * nats, 128), wanted)
        panels = _Panels(owner, lower, upper, wanted, kinds)
        while (long := (panels.order > self._most_order) & ~panels.singular).any():
            halves = _halved(panels.where(long))
            panels = _joined([panels.where(~long), halves._replace(order=0.7 * halves.order)])
        return panels._replace(
            order=_ORDERS[np.searchsorted(_ORDERS, panels.order + 2 * (self._index % 2))]
        )

    def _rule(
        self, k: int, panels: _Panels, outer: dict[sp.Symbol, Any], room: Any, tolerance: Any
    ) -> tuple[_Found, Any]:
        """And its error, from how fast the Legendre coefficients fall."""
        numbers, order = self._numbers, int(panels.order[0])
        rule = _RULES[panels.edge[0]](order, numbers, numbers.bits)
        half, middle = (panels.upper - panels.lower) / 2, (panels.upper + panels.lower) / 2
        z = middle[:, None] + half[:, None] * rule.nodes
        density = np.exp(z * z / -2) * self._density
        point = {y: values[panels.owner, None] for y, values in outer.items()}
        point[self._integrand.variables[k]] = z * self._deviations[k]
        self._work.spend(100 + z.size * self._operations * numbers.cost)
        widths, weights = abs(half.astype(float)), rule.weights.astype(float)
        if k + 1 == len(self._cuts):
            values = numbers.evaluator(point)(self._integrand.h) * density
            masses, doubts = abs(values.astype(float)), np.zeros(z.shape)
        else:
            bell = density.astype(float)
            flat = {y: np.broadcast_to(own, z.shape).ravel() for y, own in point.items()}
            left = np.maximum(room[panels.owner, None] - z.astype(float) ** 2, 0)
            allowed = tolerance[panels.owner, None] / (30 * bell)
            inner = self._level(k + 1, flat, left.ravel(), allowed.ravel())
            values = inner.value.reshape(z.shape) * density
            masses, doubts = (own.reshape(z.shape) * bell for own in inner[1:])
        if panels.singular[0]:
            values, masses, doubts = _without_ends(values, masses, doubts, weights)
        sizes = abs((values @ rule.probes).astype(float))
        middle, top = (own.max(axis=1) for own in np.hsplit(sizes, 2))
        estimate = (
            2
            * widths
            * top
            * np.fmin(1, top / middle) ** (0.6 if panels.singular[0] else min(1.7, order / 10))
        )
        found = _Found(
            values @ rule.weights * half, masses @ weights * widths, doubts @ weights * widths
        )
        return found, estimate

    def _is_done(self, panels: _Panels, found: _Found, estimate: Any, tolerance: Any) -> Any:
        """Within the tolerance; or at the noise of the values, or too narrow to be halved."""
        eps = 2.0**-self._numbers.bits
        width = abs((panels.upper - panels.lower).astype(float))
        is_narrow = width < 2**13 * eps * np.maximum(abs(panels.lower.astype(float)), eps)
        noise = 32 * eps * found.mass + found.doubt
        return (
            (estimate <= np.maximum(tolerance[panels.owner] / 4, noise))
            | is_narrow
            | ~np.isfinite(found.mass)
        )

    def _refined(self, panels: _Panels) -> _Panels:
        """A low order is raised first. If that fails, there is a feature to close in on."""
        low = panels.order < self._most_order * np.where(panels.singular, 2, 0.5)
        raised = panels.where(low)
        orders = _ORDERS[np.searchsorted(_ORDERS, np.minimum(1.5 * raised.order, _ORDERS[-1]))]
        return _joined([raised._replace(order=orders), _halved(panels.where(~low))])


def _without_ends(values: Any, masses: Any, doubts: Any, weights: Any) -> tuple[Any, Any, Any]:
    """A node may have rounded onto the singularity. The last good terms stand for the rest."""
    lost = ~np.isfinite(masses) & (weights < 1e-9)
    values, masses, doubts = (np.where(lost, 0, own) for own in (values, masses, doubts))
    is_end = np.roll(lost, 1, axis=1) | np.roll(lost, -1, axis=1)
    is_end[:, [0, -1]] = True
    return values, masses, doubts + masses * is_end


def _halved(panels: _Panels) -> _Panels:
    middle = (panels.lower + panels.upper) / 2
    return _joined([panels._replace(upper=middle), panels._replace(lower=middle)])
