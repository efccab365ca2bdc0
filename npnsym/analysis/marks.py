"""The places where an integrator must cut: f's kinks, its singularities and its narrow features."""

from collections.abc import Iterator
from functools import cmp_to_key, lru_cache, partial
from typing import Any, NamedTuple

import sympy as sp
from mpmath import libmp
from mpmath.libmp import mpf_add, mpf_lt, mpf_shift, mpf_sub

from npnsym.analysis import balls, scan
from npnsym.analysis.balls import EXACT, Ball, Raw
from npnsym.analysis.program import compiled, constant, refined
from npnsym.analysis.switches import Kind, slope, switches
from npnsym.analysis.zeros import linear, zeros
from npnsym.errors import PrecisionError
from npnsym.symbols import x

MOST_MARKS = 50_000

_PLACE_BITS = 128
_STEEP = 3  # an argument that moves by 2**this has crossed its function's feature
by_value = cmp_to_key(libmp.mpf_cmp)


class Mark(NamedTuple):
    place: Raw
    locate: scan.Locator
    kind: Kind


class Window(NamedTuple):
    """A stretch of x, and the length below which a feature counts as narrow."""

    lower: Raw
    upper: Raw
    scale: Raw


@lru_cache(maxsize=256)
def marks(expr: sp.Expr, window: Window) -> tuple[Mark, ...]:
    """In order. Isolated exact points are listed even if they lie outside the window."""
    found: list[Mark] = []
    for u, kind in switches(expr):
        found += _features(u, window) if kind is Kind.FEATURE else roots(u, window, kind)
    return tuple(sorted(found, key=lambda mark: by_value(mark.place)))


def roots(u: sp.Expr, window: Window, kind: Kind, touching: bool = True) -> list[Mark]:
    exact = zeros(u)
    locators: list[scan.Locator] = [partial(_exact, point) for point in exact.points]
    for start, step in exact.lattices:
        locators += _lattice(start, step, window)
    for factor in exact.unsolved:
        locators += _searched(factor, window, touching)
    return [Mark(locate(_PLACE_BITS)[0], locate, kind) for locate in locators]


def _exact(point: sp.Expr, prec: int) -> Ball:
    return constant(point, prec, most=prec)


def _lattice(start: sp.Expr, step: sp.Expr, window: Window) -> list[scan.Locator]:
    origin, pitch = (_exact(number, _PLACE_BITS)[0] for number in (start, step))
    first, last = (
        int(libmp.to_int(libmp.mpf_div(mpf_sub(end, origin), pitch, 2 * _PLACE_BITS), "f"))
        for end in window[:2]
    )
    if last - first > MOST_MARKS:
        raise PrecisionError(
            f"f has {last - first:,} breakpoints within reach, past the limit of {MOST_MARKS:,}. "
            "Use a smaller variance or fewer digits."
        )
    k = sp.Dummy(real=True)
    program = compiled(start + k * step, k)
    return [partial(_shifted, program, n) for n in range(first, last + 2)]


def _shifted(program: Any, n: int, prec: int) -> Ball:
    ball: Ball = program(prec + 8, balls.integer(n))
    return ball


def _searched(u: sp.Expr, window: Window, touching: bool) -> list[scan.Locator]:
    """A turning point splits a pair of close zeros, and may itself be a zero."""
    program = compiled(u, x)
    turns = roots(slope(u), window, Kind.FEATURE, touching=False) if touching else []
    inner = [m.place for m in (*marks(u, window), *turns)]
    inside = {p for p in inner if mpf_lt(window.lower, p) and mpf_lt(p, window.upper)}
    found = scan.sign_changes(program, sorted({*inside, *window[:2]}, key=by_value))
    for turn in turns:
        if not scan.value_at(program, turn.locate(4 * _PLACE_BITS), most=4 * _PLACE_BITS)[1]:
            found.append(turn.locate)
    return found


def _features(u: sp.Expr, window: Window) -> Iterator[Mark]:
    """Cuts that close in on each place where u is least in size, if it is steep there."""
    is_log = isinstance(u, sp.log)
    core = u.args[0].as_base_exp()[0] if is_log else u
    line = linear(core)
    centres = [] if is_log else roots(u, window, Kind.FEATURE, touching=False)
    if line is None:
        centres += roots(slope(core), window, Kind.FEATURE, touching=False)
        centres += [mark for mark in marks(core, window) if mark.kind is Kind.KINK]
    program = compiled(u, x)
    for centre in centres:
        yield from _graded(program, centre, window.scale)
        if not mpf_lt(window.lower, centre.place) or not mpf_lt(centre.place, window.upper):
            yield centre  # however gentle, a distant bump may hold the mass


def _graded(program: Any, centre: Mark, scale: Raw) -> Iterator[Mark]:
    def value(point: Raw) -> Raw:
        return refined(lambda prec: program(prec + point[3], (point, EXACT)), 30, 64)[0]

    place, cuts = centre.place, []
    try:
        level = value(place)
        for depth in range(0, 1000, 2):
            if depth == _PLACE_BITS // 2:
                place = centre.locate(1100)[0]
                level = value(place)
            step = mpf_shift(scale, -depth)
            sides = [mpf_sub(place, step), mpf_add(place, step)]
            cuts += sides
            if all(balls.size(mpf_sub(value(side), level, 30)) <= _STEEP for side in sides):
                break
        else:
            return  # a jump or a singularity, which has its own mark
    except (balls.Undefined, PrecisionError):
        return
    if depth:
        for cut in cuts:
            yield Mark(cut, partial(exactly, cut), Kind.FEATURE)


def exactly(place: Raw, _: int) -> Ball:
    """The locator of a point that is known in full."""
    return place, EXACT
