"""Precision matrices I + B for simple graphs. Nodes are numbered from 0.

A float weight gives a NumPy array, and an exact or symbolic one a SymPy matrix.

>>> chain(3, "1/4")
Matrix([
[  1, 1/4,   0],
[1/4,   1, 1/4],
[  0, 1/4,   1]])
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.forms import read_expression, read_integer
from npnsym.kinds import Number, Vector

__all__ = ["chain", "cycle", "from_edges", "grid", "star"]


def from_edges(
    edges: Iterable[Sequence[Any]], w: Number | None = None, *, d: int | None = None
) -> Any:
    """Each edge is (i, j), of weight `w`, or (i, j, weight). `d` defaults to the nodes named.

    >>> from_edges([(0, 1), (1, 2, -0.2)], 0.1)
    array([[ 1. ,  0.1,  0. ],
           [ 0.1,  1. , -0.2],
           [ 0. , -0.2,  1. ]])
    """
    if not isinstance(edges, Iterable):
        raise InputError(f"edges is {brief(repr(edges))}. Give pairs of nodes, such as [(0, 1)].")
    weights: dict[tuple[int, ...], Any] = {}
    for edge in edges:
        parts = list(edge) if isinstance(edge, Iterable) else []
        if len(parts) != 3 and (len(parts) != 2 or w is None):
            raise InputError(f"The edge {brief(edge)} needs two nodes, and a weight or w.")
        ends = tuple(
            sorted(read_integer(node, "A node", 0, limits.NODES - 1) for node in parts[:2])
        )
        weight = parts[2] if len(parts) == 3 else w
        if ends[0] == ends[1] or weights.setdefault(ends, weight) != weight:
            raise InputError(f"The edge {ends} is a loop, or has two weights. List each edge once.")
    size = 1 + max((ends[1] for ends in weights), default=0)
    size = size if d is None else read_integer(d, "d", size, limits.NODES)
    floats = any(isinstance(v, float | np.floating | sp.Float) for v in (w, *weights.values()))
    exact = {ends: read_expression(weight, {}, "A weight") for ends, weight in weights.items()}
    floats &= all(weight.is_number for weight in exact.values())
    matrix = np.eye(size) if floats else sp.eye(size)
    for (i, j), weight in exact.items():
        matrix[i, j] = matrix[j, i] = weight
    return matrix


def _count(value: Any, name: str, least: int = 1) -> int:
    return read_integer(value, name, least, limits.NODES)


def chain(d: int, w: Number) -> Any:
    """d nodes in a line."""
    return from_edges(pairwise(range(_count(d, "d"))), w, d=d)


def cycle(d: int, w: Number) -> Any:
    """d nodes in a ring."""
    return from_edges(pairwise([*range(_count(d, "d", 3)), 0]), w)


def star(d: int, w: Number | Vector) -> Any:
    """d nodes in all, with node 0 joined to each of the others. `w` may list a weight for each."""
    leaves = range(1, _count(d, "d"))
    if isinstance(w, Set | Mapping):
        raise InputError("The weights have no order. Give one weight, or a list.")
    if isinstance(w, str) or not np.asarray(w, dtype=object).ndim:
        return from_edges(((0, leaf) for leaf in leaves), w, d=d)
    weights = list(np.ravel(np.asarray(w, dtype=object)))
    if len(weights) != len(leaves):
        raise InputError(
            f"Got {len(weights)} weights. Give one for each of the {len(leaves)} edges."
        )
    return from_edges(((0, leaf, weight) for leaf, weight in zip(leaves, weights)), d=d)


def grid(rows: int, cols: int, w: Number) -> Any:
    """Each node joined to its four neighbours, and numbered across the rows."""
    width = _count(cols, "cols")
    size = _count(_count(rows, "rows") * width, "rows * cols")
    across = [(node, node + 1) for node in range(size) if (node + 1) % width]
    return from_edges([*across, *((node, node + width) for node in range(size - width))], w, d=size)
