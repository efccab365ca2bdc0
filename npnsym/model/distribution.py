"""The nonparanormal distribution: a Gaussian vector, transformed one variable at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import sympy as sp

from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats import threads
from npnsym.floats.marginal import Marginal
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
from npnsym.locking import exclusive
from npnsym.matrices import in_floats, inversion
from npnsym.matrices.definiteness import require_semidefinite
from npnsym.model import density, figures
from npnsym.model.latent import Latent
from npnsym.model.links import Link, read_link
from npnsym.symbols import x

_REACH = 12  # deviations over which f is followed at first, if it cannot be for ever
_BLOCK = 1 << 16  # values in one step, so that they stay in the cache


def _one_of(**choices: Any) -> tuple[str, Any]:
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"Give exactly one of {', '.join(f'{name}=' for name in choices)}.")
    return given[0]


def _has_symbols(value: Any) -> bool:
    return isinstance(value, str | sp.Basic) and bool(
        read_expression(value, {}, "An entry").free_symbols
    )


def _float_matrix(value: Any, name: str) -> InputMatrix:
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
        latent_cov: Any,
        latent_mean: Any = None,
        transform: Any = None,
        gaussianizer: Any = None,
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
        given = _float_matrix(latent_cov, "latent_cov")
        mean = float_means(latent_mean, given)
        links = once_each(lambda own: read_link(own, name == "gaussianizer"), each)
        if name == "transform":
            require_standard(each, given, given.entries.diagonal(), mean)
        self._set(links, Latent(mean, given.entries), given.labels)
        require_semidefinite(Checker(given))

    def _set(self, links: Sequence[Link], latent: Latent, labels: Any) -> Self:
        self._numbers = links, latent
        self._given = InputMatrix(latent.cov, "latent_cov", labels)
        return self

    def _in_numbers(self) -> tuple[Sequence[Link], Latent]:
        if self._symbolic:
            raise InputError("This model holds symbols, so it has only a density(). Give numbers.")
        return self._numbers

    @property
    def _links(self) -> Sequence[Link]:
        return self._in_numbers()[0]

    @property
    def _latent(self) -> Latent:
        return self._in_numbers()[1]

    @classmethod
    @exclusive
    def from_marginals(
        cls,
        distributions: Any,
        *,
        correlation: Any = None,
        latent_correlation: Any = None,
        latent_precision: Any = None,
    ) -> Self:
        """Y with these SciPy marginals, and one of: its Pearson matrix, X's, or X's precision.

        A precision is rescaled to give X unit variances, which keeps its zeros.
        """
        name, value = _one_of(
            correlation=correlation,
            latent_correlation=latent_correlation,
            latent_precision=latent_precision,
        )
        given = _float_matrix(value, name)
        each = spread(distributions, given, "distributions")
        marginals = once_each(lambda own: own if isinstance(own, Marginal) else Marginal(own), each)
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
    def mean(self) -> Any:
        return self._given.vector(
            in_floats.means(self._transforms(), self._given, self._latent.mean)
        )

    @exclusive
    def cov(self) -> Any:
        return self._given.matrix(
            in_floats.moments(self._transforms(), self._given, self._latent.mean, True)
        )

    def _transforms(self) -> list[Any]:
        return [link.transform for link in self._links]

    def _groups(self) -> list[tuple[Link, Any]]:
        """Each link with its variables, so that it is called once for all of them."""
        rows: dict[Link, list[int]] = {}
        for i, link in enumerate(self._links):
            rows.setdefault(link, []).append(i)
        return [(link, own if len(rows) > 1 else slice(None)) for link, own in rows.items()]

    def _in_blocks(self, job: Any, count: int) -> None:
        """The first block runs alone, and compiles what the threads then only use."""
        step = max(1, _BLOCK // len(self._links))
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        threads.each(job, blocks[:1])
        threads.each(job, blocks[1:])

    @exclusive
    def rvs(self, size: Any, rng: Any = None) -> Any:
        """Samples, with the variables along the last axis. `rng` is a seed or a NumPy generator."""
        sizes = size if isinstance(size, tuple | list) else [size]
        shape = [read_integer(n, "size", 0, 10**10) for n in sizes]
        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError):
            raise InputError(
                f"rng is {brief(repr(rng))}. Give a seed, 0 or more, or a generator."
            ) from None
        result = generator.standard_normal((int(np.prod(shape)), len(self._links)))
        colouring, groups = self._latent.colouring, self._groups()

        def fill(rows: slice) -> None:
            points = colouring @ result[rows].T + self._latent.mean[:, None]
            for link, own in groups:
                points[own] = link.forward(points[own])
            for i in np.flatnonzero(~np.isfinite(points).all(axis=1))[:1]:
                raise PrecisionError(
                    f"A sample of variable {self._given.label(i)} overflows. Lower its variance."
                )
            result[rows] = points.T

        self._in_blocks(fill, len(result))
        return (
            self._given.table(result)
            if len(shape) == 1
            else result.reshape(*shape, len(self._links))
        )

    @np.errstate(all="ignore")
    def _require_density(self, rows: Iterable[int], purpose: str) -> None:
        for i in rows:
            mean, reach = self._latent.mean[i], _REACH * self._latent.cov[i, i] ** 0.5
            if flaw := self._links[i].flaw(mean - reach, mean + reach):
                raise InputError(
                    f"Variable {self._given.label(i)} has no {purpose}: {flaw}. "
                    "rvs, mean and cov still work."
                )

    @exclusive
    def logpdf(self, y: Any) -> Any:
        """At points whose last axis holds the variables. It is -inf outside the support."""
        self._require_density(range(len(self._links)), "density here")
        points, shape = self._given.points(y)
        (whitening, constant), groups = self._latent.whitening, self._groups()
        result = np.empty(len(points))

        def fill(rows: slice) -> None:
            latent, total = points[rows].T.copy(), constant
            missing = np.isnan(latent).any(axis=0)
            for link, own in groups:
                latent[own], stretch = link.backward(latent[own])
                total = total + stretch.sum(axis=0)
            white = whitening @ (latent - self._latent.mean[:, None])
            total = total - np.einsum("in,in->n", white, white) / 2
            result[rows] = np.where(np.isnan(total) & ~missing, -np.inf, total)

        self._in_blocks(fill, len(points))
        return result.reshape(shape) if shape else float(result[0])

    def pdf(self, y: Any) -> Any:
        values = np.exp(self.logpdf(y))
        return values if np.ndim(values) else float(values)

    def _places(self, keys: Any) -> Array:
        """A label if it is one; else a position."""
        names, places = [] if self._given.labels is None else self._given.labels.tolist(), []
        for key in keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]:
            if isinstance(key, bool | np.bool_):
                raise InputError("Got True or False for a variable. Give positions or labels.")
            if key not in names and not (
                isinstance(key, int | np.integer) and abs(key + 0.5) < len(self._links)
            ):
                raise InputError(
                    f"There is no variable {brief(repr(key))} among these {len(self._links)}."
                )
            places.append(names.index(key) if key in names else key % len(self._links))
        if len(set(places)) < len(places):
            raise InputError("A variable is named twice. Name each once.")
        return np.array(places, dtype=int)

    def _of(self, rows: Array, latent: Latent) -> Self:
        if not len(rows):
            raise InputError("No variable is left. Keep at least one.")
        labels = None if self._given.labels is None else self._given.labels[rows]
        return object.__new__(type(self))._set([self._links[i] for i in rows], latent, labels)

    def marginal(self, indices: Any) -> Self:
        """The distribution of these variables, in this order."""
        rows = self._places(indices)
        return self._of(rows, self._latent.part(rows))

    @exclusive
    @np.errstate(all="ignore")
    def condition(self, values: Mapping[Any, Any]) -> Self:
        """The distribution of the other variables, given {variable: value}."""
        if not hasattr(values, "keys"):
            raise InputError(f"Got {brief(repr(values))}. Give {{variable: value}}.")
        known = self._places(list(values.keys()))
        self._require_density(known, "exact conditioning")
        latent = np.zeros(len(known))
        for place, (i, key) in enumerate(zip(known, values.keys())):
            value = read_expression(values[key], {}, "A value")
            latent[place] = (
                self._links[i].backward(np.array([float(value)]))[0][0]
                if value.is_number and value.is_real
                else np.nan
            )
            if not np.isfinite(latent[place]):
                raise InputError(
                    f"{brief(value)} is outside the support of variable {self._given.label(i)}."
                )
        rest = np.setdiff1d(np.arange(len(self._links)), known)
        return self._of(
            rest, self._latent.given(known, latent, rest) if len(known) else self._latent
        )

    @exclusive
    @np.errstate(all="ignore")
    def density(self, symbols: Sequence[sp.Symbol | str] | str | None = None) -> sp.Expr:
        """The density as a SymPy expression, by default in the real symbols y_0, y_1, ..."""
        if not (model := self._symbolic):
            self._require_density(range(len(self._links)), "density here")
            self._latent.whitening  # noqa: B018 (it refuses a singular covariance)
            cov, mean = density.exact(self._latent.cov), density.exact(self._latent.mean)
            model = density.Symbolic(
                [link.formula(x) for link in self._links], sp.Matrix(cov), mean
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

    def plot(self, ax: Any = None, variables: Any = None) -> Any:
        """Contours of two variables' density, the first one's marginal, and its gaussianizer.

        `ax` is three axes, or two for one variable. Returns the figure.
        """
        rows = self._places(range(min(2, len(self._links))) if variables is None else variables)[:2]
        self._require_density(rows, "density here")
        names = [
            f"$y_{{{i}}}$" if self._given.labels is None else str(self._given.labels[i])
            for i in rows
        ]
        pair, first = (self._of(own, self._latent.part(own)) for own in (rows, rows[:1]))
        typeset = self._given.labels is None
        return figures.draw(pair.pdf, first.pdf, pair._links, pair._latent, names, typeset, ax)
