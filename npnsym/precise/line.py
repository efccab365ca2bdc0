"""The mean of a product of functions of one standard normal."""

from collections.abc import Sequence
from math import prod

import sympy as sp

from npnsym.analysis import balls
from npnsym.analysis.balls import ZERO, Ball
from npnsym.analysis.program import compiled
from npnsym.analysis.symmetry import EVEN, ODD
from npnsym.precise import fixed
from npnsym.precise.amplitude import FULL, Amplitude
from npnsym.precise.budget import Budget
from npnsym.precise.factor import Factor
from npnsym.precise.mesh import Kernel, Mesh
from npnsym.precise.survey import Vanishing

DENSITY = 1 / sp.sqrt(2 * sp.pi)


def mean(factors: Sequence[Factor], bits: int, budget: Budget, tanh_sinh: bool = False) -> Ball:
    if prod(factor.parity for factor in factors) == ODD:
        return ZERO
    try:
        amplitude = Amplitude(factors, FULL, bits, budget)
    except Vanishing as nothing:  # as for two steps that are never both on
        return ZERO[0], nothing.level
    folded = amplitude.parity == EVEN
    cuts = amplitude.cuts(*amplitude.window(folded))
    mesh = Mesh(amplitude, cuts, Kernel(1.0), tanh_sinh_only=tanh_sinh)
    top = amplitude.top + folded
    total = fixed.to_raw(sum(mesh.masses), mesh.place - top), max(mesh.error_bits, 8) + top - bits
    return balls.multiply(total, compiled(DENSITY)(bits), bits)
