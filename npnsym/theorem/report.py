"""What `structure` returns, and how it shows itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from npnsym.display import plots
from npnsym.display.names import text
from npnsym.display.printer import latex, number
from npnsym.errors import InputError, brief
from npnsym.theorem.bounds import MEANINGS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST_SHOWN = 10
_PANELS = {
    "precision": (r"\Gamma", "Precision of X"),
    "covariance": (r"\Sigma", "Covariance of X"),
    "transformed_precision": (r"\Gamma_\pi", "Precision of Y"),
    "transformed_covariance": (r"\tau", "Covariance of Y"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Structure:
    """Matrices are in the caller's container. What cannot be measured on symbols is None."""

    precision: Any
    covariance: Any
    transformed_covariance: Any
    transformed_precision: Any
    predicted_precision: Any
    order: int
    kappa: Any
    lam: Any
    delta: Any
    epsilon: Any
    errors: dict[str, float]
    bounds: dict[str, float]
    failed_hypotheses: tuple[str, ...]
    weakest_edge: Any
    strongest_non_edge: Any

    @property
    def recoverable(self) -> bool | None:
        """Whether a threshold on the transformed precision separates the edges from the rest."""
        if self.weakest_edge is None:
            return None
        return bool(self.weakest_edge > self.strongest_non_edge)

    def _floats(self, name: str) -> Any:
        matrix = getattr(self, name)
        return np.array(matrix.tolist() if hasattr(matrix, "rows") else matrix, dtype=float)

    def _verdicts(self) -> list[str]:
        lines = [f"Hypothesis fails: {failure}" for failure in self.failed_hypotheses]
        if self.recoverable is not None:
            edge, other = float(self.weakest_edge), float(self.strongest_non_edge)
            lines.append(
                f"{'A' if self.recoverable else 'No'} threshold separates edges from non-edges."
            )
            lines.append(f"The weakest edge is {edge:.4g}, and the strongest non-edge {other:.4g}.")
        return lines

    def _lemmas(self) -> Iterator[str]:
        """What each says, with its measured error and its bound."""
        if self.errors:
            yield "B is X's precision less I, delta its norm, and epsilon is delta/(1 - delta)."
        for name, error in self.errors.items():
            bound = (
                f"the bound is {self.bounds[name]:.3g}"
                if name in self.bounds
                else "no bound applies"
            )
            bound += " but for rounding" * (error > self.bounds.get(name, error))
            yield f"{name}: {MEANINGS[name]}. The error is {error:.3g}, and {bound}."

    def __repr__(self) -> str:
        failed = f"failed_hypotheses={len(self.failed_hypotheses)}"
        return f"Structure(recoverable={self.recoverable}, order={self.order}, {failed})"

    def __str__(self) -> str:
        named = {
            "kappa": self.kappa,
            "lambda": self.lam,
            "delta": self.delta,
            "epsilon": self.epsilon,
        }
        constants = (f"{name} = {brief(v)}" for name, v in named.items() if v is not None)
        return "\n".join([*self._verdicts(), *constants, *self._lemmas()])

    def latex(self) -> str:
        """The verdict, the constants and the errors; and the matrices, up to 10 x 10."""
        rows = [f"&{text(line)}" for verdict in self._verdicts() for line in wrap(verdict, 64)]
        named = {
            r"\kappa": self.kappa,
            r"\lambda": self.lam,
            r"\delta": self.delta,
            r"\epsilon": self.epsilon,
        }
        rows += [
            f"{name} &= {_typeset(v)}"
            for name, v in named.items()
            if v is not None and not hasattr(v, "tolist") and not hasattr(v, "columns")
        ]
        rows += [f"&{text(line)}" for lemma in self._lemmas() for line in wrap(lemma, 64)]
        if self.errors and len(self._floats("precision")) <= _LARGEST_SHOWN:
            shown = {name: symbol for name, (symbol, _) in _PANELS.items()}
            shown["predicted_precision"] = rf"\hat\Gamma_\pi^{{({self.order})}}"
            rows += [
                f"{symbol} &= {_small_matrix(self._floats(name))}" for name, symbol in shown.items()
            ]
        return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"

    def _repr_latex_(self) -> str:
        return self.latex()

    def plot(self, ax: "Iterable[Axes] | None" = None) -> Any:
        """The four matrices off the diagonal, on four axes `ax` if given. Returns the figure."""
        if not self.errors:
            raise InputError("The matrices hold symbols, so they cannot be drawn. Give numbers.")
        labels = list(self.precision.columns) if hasattr(self.precision, "columns") else None
        panels = {title: abs(self._floats(name)) for name, (_, title) in _PANELS.items()}
        for panel in panels.values():  # it would hide the edges, which are far smaller
            np.fill_diagonal(panel, np.nan)
        return plots.matrices(panels, labels, ax)


def _typeset(value: Any) -> str:
    if (
        isinstance(value, sp.Expr)
        and (value.free_symbols or len(str(value)) < 30)
        and not value.is_Float
    ):
        return latex(value)
    return number(f"{float(value):.6g}").replace("inf", r"\infty")


def _small_matrix(values: Any) -> str:
    cell = "{:.4f}" if 0.01 <= abs(values).max() < 100 else "{:.1e}"
    rows = (" & ".join(number(cell.format(v)) if v else "0" for v in row) for row in values)
    return r"\left[\begin{smallmatrix}" + r" \\ ".join(rows) + r"\end{smallmatrix}\right]"
