"""What a derivation assumes, and the notation that it uses."""

import re
from collections.abc import Iterator, Sequence

import sympy as sp

from npnsym.analysis.joint import dependent_variables
from npnsym.derivation.by_rules import Symmetry
from npnsym.display.layout import inline
from npnsym.display.printer import latex
from npnsym.display.width import width
from npnsym.inputs.laws import X_I, X_J, MultiNormal, Normal, NormalPair
from npnsym.symbols import mu_i, mu_j, sigma_ii, sigma_ij, sigma_jj
from npnsym.writing.abbreviations import Abbreviation

AS_GIVEN = SETTING, NORMAL_FORM = (
    "Setting",
    "Normal form",
)  # the titles of lines that are not rewritten
_WIDEST_MATRIX = 60  # the widths of all its entries
_GLOSSARY = {
    r"(?<![A-Za-z])H'?(\(|\\left|\\Bigl)": "$H$ is the unit step",
    r"\\delta(\(|\\left|\\Bigl)": r"$\delta$ is Dirac's delta",
    r"\\Phi(_[234]|\^|\(|\\left|\\Bigl)": r"$\Phi$ is the standard normal distribution function",
    r"\\Phi_[234]": r"$\Phi_n$ is that of $n$ standard normals, at their limits and correlations",
    r"\\varphi": r"$\varphi$ is the standard normal density",
    r"\\Gamma(\^|\(|\\left|\\Bigl)": r"$\Gamma$ is the gamma function",
    r"\{\}_\{1\}F": "${}_1F_1$ is Kummer's function",
    r"\{\}_\{2\}F": "${}_2F_1$ is Gauss's hypergeometric function",
    r"\{\}_\{3\}F": "${}_3F_2$ is the generalised hypergeometric function",
    r"\{He\}": r"$\operatorname{He}_k$ is the monic Hermite polynomial",
    r"\{He\}_[^(]+\(Z": "$Z$ is a standard normal",
    r"\\mathrm\{i\}": r"$\mathrm{i}$ is the imaginary unit",
    r"\\leftrightarrow": r"$(i \leftrightarrow j)$ repeats the rest of its braces "
    "with $i$ and $j$ exchanged",
}


def glossary(tex: str) -> str:
    """A sentence on the notation that stands in this LaTeX."""
    found = [words for pattern, words in _GLOSSARY.items() if re.search(pattern, tex)]
    return f"Below, {listed(found, '; ' if len(found) > 2 else ', ')}." if found else ""


def listed(parts: Sequence[str], separator: str = ", ") -> str:
    last = f"{separator.strip(', ')} and "
    return last.join(filter(None, [separator.join(parts[:-1]), parts[-1]]))


def _entry(symbol: sp.Symbol, value: sp.Expr) -> str:
    return inline(symbol) if str(value) == symbol.name else f"{inline(symbol)} $=$ {inline(value)}"


def of_pair(law: NormalPair) -> str:
    means = f"means {_entry(mu_i, law.mean_i)} and {_entry(mu_j, law.mean_j)}"
    return (
        f"Let $(X_i, X_j)$ be Gaussian with {means if any(law.means) else 'zero means'}, variances "
        f"{_entry(sigma_ii, law.var_i)} and {_entry(sigma_jj, law.var_j)}, and covariance "
        f"{_entry(sigma_ij, law.cov)}."
    )


def of_single(normal: Normal) -> str:
    return (
        f"Let $X_i$ be Gaussian with mean {inline(normal.mean)} and variance {inline(normal.var)}."
    )


def of_vector(law: MultiNormal) -> str:
    names, means = (", ".join(map(inline, row)) for row in (law.variables, law.mean))
    if len(law.variables) == 1:
        return f"Let {names} be Gaussian with mean {means} and variance {inline(law.cov[0][0])}."
    rows = r" \\ ".join(" & ".join(latex(entry, slashed=True) for entry in row) for row in law.cov)
    if width(rows.replace(r"\\", "&")) < _WIDEST_MATRIX * len(law.cov) / 2 and len(law.cov) < 7:
        matrix = rf"$\left(\begin{{smallmatrix}}{rows}\end{{smallmatrix}}\right)$"
    else:
        matrix = "whose rows are " + "; ".join(", ".join(map(inline, row)) for row in law.cov)
    means = f"means {means}" if any(law.mean) else "zero means"
    return f"Let {names} be jointly Gaussian, with {means} and the covariance matrix {matrix}."


def singular(law: MultiNormal) -> str:
    found = [f"{inline(old)} $=$ {inline(new)}" for old, new in dependent_variables(law).items()]
    return f"The law is singular, with {listed(found)}." if found else ""


def assumed(conditions: Sequence[sp.Basic]) -> str:
    return (
        f"Assume {listed(list(map(inline, conditions)))}, so that the means exist."
        if conditions
        else ""
    )


def symmetries(law: MultiNormal, is_exchangeable: bool) -> Iterator[Symmetry]:
    swap = {X_I: X_J, X_J: X_I}
    flip = {} if any(law.mean) else {variable: -variable for variable in law.variables}
    if is_exchangeable:
        yield Symmetry(swap, "exchanging $i$ and $j$")
    if flip:
        yield Symmetry(flip, "changing all signs")
    if flip and is_exchangeable:
        yield Symmetry(
            {old: -new for old, new in swap.items()},
            "exchanging $i$ and $j$ and changing all signs",
        )


def naming(abbreviations: Sequence[Abbreviation]) -> str:
    """A sentence that says what they mean."""
    symbols: dict[str, list[str]] = {}
    for symbol, _, meaning in abbreviations:
        symbols.setdefault(meaning, []).append(inline(symbol))
    parts = [
        f"{listed(own)} for the {meaning}{'s' * (len(own) > 1)}" for meaning, own in symbols.items()
    ]
    return f"Write {listed(parts)}." if parts else ""
