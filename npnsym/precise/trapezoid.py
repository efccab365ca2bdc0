"""The trapezoid rule, for an f that is analytic on a strip around the real line.

A bound on the strip gives the step in advance. The error is a contour integral: along the strip's
edges, and down its two ends. To it are added the far nodes that are left out, and the tails.
"""

from itertools import pairwise, repeat
from math import ceil, log, log2, pi, sqrt
from operator import add, mul
from typing import NamedTuple

from flint import arb

from npnsym.analysis.balls import balls
from npnsym.analysis.precision import INFINITY, ZERO, good_bits, power_of_two, precision, size
from npnsym.analysis.spelling import operations
from npnsym.analysis.stretches import GUARD, Stretch
from npnsym.precise.integrand import Integrand
from npnsym.precise.rules import Rule, bell, dot
from npnsym.precise.work import cost

_MOST_NODES_PER_BIT = 30  # past this, panels are cheaper
_BOUND_BITS = 64
_HALF = arb(0.5)
_MOST_BOXES = 300
_WIDER = 1.6  # the strip is proved this much further out than the weight alone would ask
_LOWER = 0.85  # each height that is tried, to the one before
_LONGEST_STEP = 0.9  # so that each end of the contour can lie halfway between two nodes


class _Box(NamedTuple):
    """Along part of the strip: the least |z|, the width in z, and the largest |F| and |f|."""

    nearest: arb
    width: arb
    largest: arb
    unweighted: arb


class _Strip(NamedTuple):
    """What is proved of F. `scale` is about the integral of |F|.

    The last two boxes are a unit wide, and hold the ends of the contour. `tails` lie beyond.
    """

    integrand: Integrand
    window: Stretch
    lifted: arb  # a kernel's growth from the real line to the strip's edge
    height: arb
    boxes: list[_Box]
    tails: arb
    scale: arb

    @property
    def tolerance(self) -> arb:
        return self.scale * power_of_two(-self.integrand.bits - 2)

    @property
    def edges(self) -> arb:
        return 2 * self.lifted * sum(box.largest * box.width for box in self.boxes)

    @property
    def ends(self) -> arb:
        return sum(box.largest for box in self.boxes[-2:]) * (2 * self.height * self.lifted + 1)

    def step(self) -> float:
        nats = float((self.edges / self.tolerance).log())
        return min(_LONGEST_STEP, 2 * pi * float(self.height) / max(nats, 1))

    def reach(self, decay: arb, tolerance: arb) -> float:
        """Past which f times exp(-decay z^2) is negligible."""
        reach = 1.0
        for box in (box for box in self.boxes if box.unweighted > 0):
            end = sqrt(max(0, float((box.unweighted * box.width / tolerance).log() / decay)))
            reach = max(reach, min(end, float(box.nearest + box.width)) if end > box.nearest else 0)
        return reach

    def left_out(self, rule: Rule, decay: arb) -> arb:
        """A bound on the sum of f times exp(-decay z^2) over the nodes past the rule's last."""
        last = rule.nodes[-1]
        beyond = (box for box in self.boxes if not box.nearest + box.width * 1.001 < last)
        terms = (
            box.unweighted * (box.width + 1) * (-decay * last.max(box.nearest) ** 2).exp()
            for box in beyond
        )
        return sum(terms, ZERO)

    def sampled(self, step: arb, reach: float) -> Rule | None:
        """The rule, with an error that does not yet count the nodes left out. None if f cancels."""
        integrand, window, last = self.integrand, self.window, ceil(reach / float(step))
        if not reach + 1 < self.boxes[-1].nearest:
            return None
        integrand.work.spend(2 * last * (12 + 8 * operations(window.expr)) * cost(window.prec))
        # The weights come from a recurrence, which loses two bits as the step is halved.
        with precision(window.prec - GUARD + 2 - 2 * log2(float(step))):
            nodes = list(map(mul, repeat(step), range(-last, last + 1)))
            offsets = map(mul, repeat(+integrand.deviation), nodes)
            values = balls(window.expr, list(map(add, repeat(+integrand.mean), offsets)))
            masses = list(map(mul, values, bell(integrand.decay * step * step, last, step)))
            rounding = sum(masses, ZERO).rad()
        error = self.edges / (2 * arb.pi() * self.height / step).expm1() + self.ends
        rule = Rule(nodes, masses, error + self.tails, ZERO, (), step)
        # By Cauchy and Schwarz, from the same rule applied to F^2.
        unseen = (error + self.left_out(rule, integrand.decay)) * max(b.largest for b in self.boxes)
        energy = (dot(masses, masses) / step + unseen).abs_upper()
        norm = (energy * sum(box.width for box in self.boxes)).sqrt() + self.tails
        return (
            rule._replace(norm=norm) if size(rounding) < size(norm) - integrand.bits + 4 else None
        )


def rule(integrand: Integrand, sharpness: arb) -> Rule | None:
    """None where f has a kink, or a singularity so near that the step would be tiny."""
    with precision(_BOUND_BITS):
        if not (strip := _strip(integrand, sharpness)):
            return None
        found = strip.sampled(arb(strip.step()), strip.reach(integrand.decay, strip.tolerance))
        return found and found._replace(error=found.error + strip.left_out(found, integrand.decay))


def on_one_grid(f: Integrand, g: Integrand, sharpness: arb) -> tuple[list[Rule], arb] | None:
    """Rules for a pair with one step, and the error in its double sum from the nodes left out.

    Summed against the kernel, either function is at most its own peak times the rest of the
    normal density. So the other's nodes need reach only as far as that density does.
    """
    with precision(_BOUND_BITS):
        strips = []
        for integrand in dict.fromkeys((f, g)):
            if not (strip := _strip(integrand, sharpness)):
                return None
            strips.append(strip)
        step, rules, error = arb(min(strip.step() for strip in strips)), [], ZERO
        for own, other in zip(strips, strips[::-1]):
            peak = max(box.unweighted for box in other.boxes)
            peak *= (arb.pi() / (f.decay + sharpness)).sqrt() + step
            tolerance = own.tolerance * (other.scale / peak).min(1)
            if not (found := own.sampled(step, own.reach(_HALF, tolerance))):
                return None
            left_out = own.left_out(found, _HALF)
            rules.append(found._replace(error=found.error + left_out))
            error += left_out * peak * (3 - len(strips))
        return rules, error


def _strip(integrand: Integrand, sharpness: arb) -> _Strip | None:
    nats, decay = (integrand.bits + 2) * log(2), float(integrand.decay)
    radius = sqrt(nats / decay)
    cuts = [0, *(3**k for k in range(1, 8) if 3**k < radius), _WIDER * radius, _WIDER * radius + 1]
    right, left = ([integrand.x(side * z) for z in cuts] for side in (1, -1))
    window = integrand.stretch(left[-1], right[-1])
    if not window.is_smooth:
        return None
    parts = [
        part
        for (a, b), (c, d) in zip(pairwise(right), pairwise(left))
        for part in (window.within(a, b), window.within(d, c))
    ]
    samples = [integrand.sample(part) for part in parts[:2]]
    if not all(map(arb.is_finite, samples)) or max(map(good_bits, samples)) < integrand.bits:
        return None
    scale = max(sample.abs_upper() for sample in samples)
    tails = integrand.tail(-INFINITY, left[-2]) + integrand.tail(right[-2], INFINITY)
    if not tails < scale * power_of_two(-integrand.bits):
        return None
    # At this height the weight and the kernel have grown by as much as is worth it.
    height = 0.7 * sqrt(nats / (decay + float(sharpness)))
    while radius * nats / (pi * height) < _MOST_NODES_PER_BIT * integrand.bits:
        ceiling = scale * power_of_two(integrand.bits // 3 + 1.5 * decay * height**2)
        if boxes := _covered(integrand, parts, arb(height), ceiling):
            lifted = (sharpness * arb(height) ** 2).exp()
            found = _Strip(integrand, window, lifted, arb(height), boxes, tails, scale)
            return found if found.ends < found.tolerance else None
        height *= _LOWER if height < 3.5 else _LOWER**2
    return None


def _covered(
    integrand: Integrand, parts: list[Stretch], height: arb, ceiling: arb
) -> list[_Box] | None:
    """Boxes of that height along the parts, on each of which F is analytic and not too large."""
    boxes, pending = [], parts[::-1]
    while pending:
        part = pending.pop()
        integrand.work.spend(20 + 6 * operations(part.expr))
        width = part.width / integrand.deviation
        if (largest := integrand.largest(part, ZERO, height, below=False)) < ceiling:
            near = integrand.nearest(part)
            unweighted = (
                largest * (integrand.decay * (near * near - height * height)).exp()
            ).upper()
            boxes.append(_Box(near, width.upper(), largest, unweighted))
        elif (
            width < height * (1 if height > 2 else 0.5)
            or len(pending) < 2
            or len(boxes) > _MOST_BOXES
        ):
            return None
        else:
            middle = part.point(arb(0.5))
            pending += [part.within(middle, part.upper), part.within(part.lower, middle)]
    return boxes
