"""The nonparanormal distribution: a Gaussian vector, transformed one variable at a time."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp

from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats.marginal import Marginal, as_marginal
from npnsym.floats.transforms import require_standard
from npnsym.floats.validation import Checker, symmetrised
from npnsym.inputs.forms import read_expression, read_integer
from npnsym.inputs.matrices import (
    Array,
    InputMatrix,
    float_means,
    once_each,
    read_matrix,
    spread,
)
from npnsym.inverse import matrices
from npnsym.inverse.repair import with_unit_diagonal
from npnsym.kinds import Functions, Keys, Matrix, Number, Numbers, Vector
from npnsym.locking import exclusive
from npnsym.matrices import in_floats, inversion
from npnsym.matrices.definiteness import require_semidefinite
from npnsym.model import density, figures
from npnsym.model.data import as_number, as_numbers, is_missing
from npnsym.model.empirical import ByData
from npnsym.model.latent import Latent
from npnsym.model.law import Bounds, Law
from npnsym.model.links import read_link
from npnsym.symbols import x

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DATE = re.compile(r"\d{4}-\d\d|\d+([-/.])\d+\1\d+")  # which would else be read as arithmetic
_REACH = 12  # deviations over which f is followed at first, if it cannot be for ever


def _one_of(**choices: Any) -> tuple[str, Any]:
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"Give exactly one of {', '.join(f'{name}=' for name in choices)}.")
    return given[0]


def _has_symbols(value: Any) -> bool:
    return isinstance(value, str | sp.Basic) and bool(
        read_expression(value, {}, "An entry").free_symbols
    )


def float_matrix(value: Any, name: str) -> InputMatrix:
    given = read_matrix(value, name, None)
    try:
        source = given.dense()
        given = InputMatrix(
            source.astype(float) if source.dtype == object else source, name, given.labels
        )
    except (TypeError, ValueError):
        raise InputError(f"{name} holds something that is not a number. Give numbers.") from None
    return replace(given, entries=symmetrised(given))


class Nonparanormal:
    """Y = transform(X), or gaussianizer(Y) = X, for X ~ N(latent_mean, latent_cov).

    Give one function, or one for each variable. Every method is about Y, in float64. Variables
    go by position, or by label if `latent_cov` is a DataFrame. With symbols in any argument, the
    model has only its `density`.

    >>> model = Nonparanormal(latent_cov=[[1, 0.5], [0.5, 1]], gaussianizer="log(y)")
    >>> model.mean().round(4), round(model.pdf([1, 2]), 4), model.pdf([-1, 2])
    (array([1.6487, 1.6487]), 0.0667, 0.0)
    """

    _symbolic: density.Symbolic | None = None

    @exclusive
    @np.errstate(all="ignore")
    def __init__(
        self,
        *,
        latent_cov: Matrix,
        latent_mean: Number | Vector | None = None,
        transform: Functions | None = None,
        gaussianizer: Functions | None = None,
    ) -> None:
        name, functions = _one_of(transform=transform, gaussianizer=gaussianizer)
        given = read_matrix(latent_cov, "latent_cov", None)
        each = spread(functions, given, name)
        means = spread(0 if latent_mean is None else latent_mean, given, "latent_mean")
        entries = [*means, *(given.entries.flat if given.entries.dtype == object else ())]
        if any(once_each(density.has_parameters, each)) or any(map(_has_symbols, entries)):
            self._given = given
            self._symbolic = density.Symbolic.of(each, name == "gaussianizer", given.dense(), means)
            return
        given = float_matrix(latent_cov, "latent_cov")
        mean = float_means(latent_mean, given)
        links = once_each(lambda own: read_link(own, name == "gaussianizer"), each)
        if name == "transform":
            require_standard(each, given, given.entries.diagonal(), mean)
        self._set(Law(links, Latent(mean, given.entries)), given.labels)
        require_semidefinite(Checker(given))

    def _set(self, law: Law, labels: Any) -> Self:
        self._numbers, self._latent = law, law.latent.part(np.arange(len(law.links)))
        self._given = InputMatrix(self._latent.cov, "latent_cov", labels)
        return self

    @property
    def _law(self) -> Law:
        if self._symbolic:
            raise InputError("This model holds symbols, so it has only a density(). Give numbers.")
        return self._numbers

    @classmethod
    @exclusive
    def from_marginals(
        cls,
        distributions: Functions,
        *,
        correlation: Matrix | None = None,
        latent_correlation: Matrix | None = None,
        latent_precision: Matrix | None = None,
    ) -> Self:
        """Y with these SciPy marginals, and one of: its Pearson matrix, X's, or X's precision.

        A precision is rescaled to give X unit variances, which keeps its zeros.
        """
        name, value = _one_of(
            correlation=correlation,
            latent_correlation=latent_correlation,
            latent_precision=latent_precision,
        )
        given = float_matrix(value, name)
        each = spread(distributions, given, "distributions")
        marginals = once_each(as_marginal, each)
        matrix = given.entries
        if name == "correlation":
            once_each(Marginal.require_variance, marginals)
            matrix = np.asarray(
                matrices.latent_correlation(
                    marginals, value if given.labels is not None else matrix
                )
            )
        elif name == "latent_precision":
            matrix = with_unit_diagonal(inversion.in_floats(matrix, name, given))
        return cls(latent_cov=given.matrix(matrix), transform=marginals)

    @property
    def latent_cov(self) -> Any:
        return (
            self._symbolic.cov.copy()
            if self._symbolic
            else self._given.matrix(self._latent.cov.copy())
        )

    @property
    def latent_mean(self) -> Any:
        return (
            sp.Matrix(self._symbolic.mean)
            if self._symbolic
            else self._given.vector(self._latent.mean.copy())
        )

    def __repr__(self) -> str:
        return f"Nonparanormal({self._given.size} variables)"

    @exclusive
    @np.errstate(all="ignore")
    def mean(self) -> Any:
        if self._law.is_restricted:
            return self._given.vector(self._law.restricted_moments()[0])
        transforms = [link.transform for link in self._law.links]
        return self._given.vector(in_floats.means(transforms, self._given, self._latent.mean))

    @exclusive
    @np.errstate(all="ignore")
    def cov(self) -> Any:
        if self._law.is_restricted:
            return self._given.matrix(self._law.restricted_moments()[1])
        transforms = [link.transform for link in self._law.links]
        return self._given.matrix(
            in_floats.moments(transforms, self._given, self._latent.mean, True)
        )

    @property
    def _categories(self) -> dict[Any, Any]:
        """By label, the pandas dtype of each variable whose levels have names."""
        dtypes = [getattr(link, "category", None) for link in self._law.links]
        return {self._given.labels[i]: own for i, own in enumerate(dtypes) if own is not None}

    def _points(self, y: Any) -> tuple[Array, tuple[int, ...]]:
        is_fitted = any(isinstance(link, ByData) for link in self._law.links)
        if isinstance(y, Mapping):
            rows = self._given.positions(list(y))
            if len(rows) < self._given.size:
                raise InputError("y leaves out a variable. Give each one, or take a marginal.")
            values = [*y.values()]
            y = [self._number(i, values[k]) for i, k in enumerate(np.argsort(rows))]
        elif is_fitted and not hasattr(y, "iloc") and np.asarray(y).dtype.kind in "OUmM":
            cells = np.atleast_1d(np.asarray(y, dtype=None if hasattr(y, "dtype") else object))
            size = self._given.size
            y = np.reshape(
                [self._number(k % size, v) for k, v in enumerate(cells.flat)], np.shape(y)
            )
        elif is_fitted and hasattr(y, "iloc"):
            frame, categories = (
                y.to_frame().T.infer_objects() if y.ndim == 1 else y,
                self._categories,
            )
            columns = {
                label: as_numbers(column, brief(repr(label)), categories.get(label))
                for label, column in frame.items()
                if self._given.labels is None or label in self._given.labels
            }
            y = type(frame)(columns).iloc[0] if y.ndim == 1 else type(frame)(columns)
        return self._given.points(y)

    @exclusive
    def rvs(
        self,
        size: int | Sequence[int],
        rng: "int | np.random.Generator | np.random.SeedSequence | None" = None,
    ) -> Any:
        """Samples, with the variables along the last axis. `rng` is a seed or a NumPy generator."""
        sizes = size if isinstance(size, tuple | list) else [size]
        shape = [read_integer(n, "size", 0, 10**10) for n in sizes]
        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError):
            raise InputError(
                f"rng is {brief(repr(rng))}. Give a seed, 0 or more, or a generator."
            ) from None
        with np.errstate(all="ignore"):
            result = self._law.sample(int(np.prod(shape)), generator)
        if not np.isfinite(result).all():
            i = int(np.argmin(np.isfinite(result).all(axis=0)))
            raise PrecisionError(
                f"A sample of variable {self._given.label(i)} overflows. Lower its variance."
            )
        if len(shape) != 1:
            return result.reshape(*shape, self._given.size)
        table = self._given.table(result)
        for label, dtype in self._categories.items():
            codes = table[label].to_numpy(int)
            table[label] = dtype.construct_array_type().from_codes(codes, dtype=dtype)
        return table

    @np.errstate(all="ignore")
    def _require_density(self, rows: Iterable[int], purpose: str) -> None:
        links = self._law.links
        for i in rows:
            mean, reach = self._latent.mean[i], _REACH * self._latent.cov[i, i] ** 0.5
            if flaw := links[i].flaw(mean - reach, mean + reach):
                raise InputError(
                    f"Variable {self._given.label(i)} has no {purpose}: {flaw}. "
                    "rvs, cdf, mean and cov still work."
                )

    @exclusive
    @np.errstate(all="ignore")
    def logpdf(self, y: Numbers) -> Any:
        """At points whose last axis holds the variables. It is -inf outside the support.

        In a fitted model, a discrete value counts by its mass, and a missing one is integrated out.
        """
        self._require_density(range(self._given.size), "density here")
        points, shape = self._points(y)
        result = self._law.log_density(points)
        return result.reshape(shape) if shape else float(result[0])

    @exclusive
    @np.errstate(all="ignore")
    def cdf(self, y: Numbers) -> Any:
        """The chance that every variable is at most its value in `y`."""
        points, shape = self._points(y)
        result = self._law.cdf(points)
        return result.reshape(shape) if shape else float(result[0])

    def pdf(self, y: Numbers) -> Any:
        values = np.exp(self.logpdf(y))
        return values if np.ndim(values) else float(values)

    def _of(self, rows: Array, law: Law) -> Self:
        if not len(rows):
            raise InputError("No variable is left. Keep at least one.")
        labels = None if self._given.labels is None else self._given.labels[rows]
        return object.__new__(type(self))._set(law, labels)

    def marginal(self, indices: Keys) -> Self:
        """The distribution of these variables, in this order."""
        rows = self._given.positions(indices)
        return self._of(rows, self._law.part(rows))

    @exclusive
    @np.errstate(all="ignore")
    def condition(self, values: Mapping[Any, Any]) -> Self:
        """The distribution of the other variables, given {variable: value}."""
        if not hasattr(values, "keys"):
            raise InputError(f"Got {brief(repr(values))}. Give {{variable: value}}.")
        known = self._given.positions(list(values.keys()))
        self._require_density(known, "exact conditioning")
        given = [values[key] for key in list(values.keys())]
        y = np.array([self._number(i, value) for i, value in zip(known, given)])
        (lower, upper), _ = self._law.part(known).bounds(y[:, None])
        for k in np.flatnonzero(np.isnan(upper - lower)[:, 0])[:1]:
            raise InputError(
                f"{brief(given[k])} is outside the support of variable "
                f"{self._given.label(known[k])}."
            )
        rest = np.setdiff1d(np.arange(self._given.size), known)
        return self._of(rest, self._law.given(known, Bounds(lower[:, 0], upper[:, 0])))

    def _number(self, i: int, value: Any) -> float:
        """From a category's name, a time or an expression too. NaN if it is missing."""
        name = self._given.label(i)
        if is_missing(value):
            return np.nan
        if (dtype := getattr(self._law.links[i], "category", None)) is not None:
            if value not in dtype.categories:
                levels = brief(dtype.categories.tolist())
                raise InputError(
                    f"Variable {name} has no level {brief(repr(value))}, only {levels}."
                )
            return float(dtype.categories.get_loc(value))
        if isinstance(value, str) and _DATE.match(value):
            try:
                value = datetime.fromisoformat(value)
            except ValueError:
                raise InputError(
                    f"{brief(value)} looks like a date. Give it as 2020-03-31."
                ) from None
        if isinstance(value, str | sp.Basic):
            value = read_expression(value, {}, "A value")
            if not (value.is_number and value.is_extended_real):
                raise InputError(f"Variable {name} is given {brief(value)}. Give a real number.")
            return float(value)
        return as_number(value, name)

    @exclusive
    @np.errstate(all="ignore")
    def density(self, symbols: Sequence[sp.Symbol | str] | str | None = None) -> sp.Expr:
        """The density as a SymPy expression, by default in the real symbols y_0, y_1, ..."""
        if not (model := self._symbolic):
            self._require_density(range(self._given.size), "density here")
            self._latent.whitening  # noqa: B018 (it refuses a singular covariance)
            cov, mean = density.exact(self._latent.cov), density.exact(self._latent.mean)
            model = density.Symbolic(
                [link.formula(x) for link in self._law.links], sp.Matrix(cov), mean
            )
        own = [sp.Dummy(f"y_{i}", real=True) for i in range(self._given.size)]
        symbols = symbols.replace(",", " ").split() if isinstance(symbols, str) else symbols
        if symbols is not None and not len(symbols) == len(set(symbols)) == len(own):
            raise InputError(
                f"Got {len(set(symbols))} symbols for {len(own)} variables. Give one each."
            )
        named = [
            sp.Symbol(s, real=True) if isinstance(s, str) else s
            for s in symbols or [y.name for y in own]
        ]
        formula = density.formula(model, own)
        if shared := {str(y) for y in named} & {str(s) for s in formula.free_symbols}:
            raise InputError(f"{brief(min(shared))} is a parameter too. Give other symbols.")
        return formula.xreplace(dict(zip(own, named)))

    def plot(self, ax: "Iterable[Axes] | None" = None, variables: Keys | None = None) -> Any:
        """Contours of two variables' density, the first one's marginal, and its gaussianizer.

        `ax` is three axes, or two for one variable. Returns the figure.
        """
        rows = self._given.positions(
            range(min(2, self._given.size)) if variables is None else variables
        )[:2]
        self._require_density(rows, "density here")
        names = [
            f"$y_{{{i}}}$" if self._given.labels is None else str(self._given.labels[i])
            for i in rows
        ]
        pair, first = (self._of(own, self._law.part(own)) for own in (rows, rows[:1]))
        typeset = self._given.labels is None
        return figures.draw(pair.pdf, first.pdf, pair._law.links, pair._latent, names, typeset, ax)
