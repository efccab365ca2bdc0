"""The kinds of argument that the public calls take, for editors and type checkers.

Containers are known by their methods, so that nothing here imports NumPy, SciPy or pandas.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsFloat, TypeAlias

import sympy as sp
from sympy.logic.boolalg import Boolean


class SupportsArray(Protocol):
    """A NumPy, JAX or PyTorch array, or a pandas object."""

    def __array__(self) -> Any: ...


class SupportsList(Protocol):
    """A SymPy or mpmath matrix."""

    def tolist(self) -> Any: ...


class Sparse(Protocol):
    def toarray(self) -> Any: ...


class Distribution(Protocol):
    """One of SciPy's, in either style."""

    def support(self) -> Any: ...


Number: TypeAlias = SupportsFloat | str | sp.Expr
Vector: TypeAlias = Sequence[Number] | Mapping[Any, Number] | SupportsArray | SupportsList
Matrix: TypeAlias = Sequence[Vector] | SupportsArray | SupportsList | Sparse
Numbers: TypeAlias = Number | Sequence[Any] | Vector  # of any shape
Function: TypeAlias = Number | Callable[..., Any] | Distribution
Functions: TypeAlias = Function | Sequence[Function] | Mapping[Any, Function] | SupportsArray
Event: TypeAlias = str | Boolean | Callable[..., Any]
Keys: TypeAlias = Hashable | Iterable[Hashable]  # labels or positions of variables
