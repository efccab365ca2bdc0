"""Why each rule of the engine holds, in a sentence or two."""

from npnsym.derivation.step import Reason
from npnsym.symbolic import engine
from npnsym.symbolic.goals import Rule
from npnsym.symbolic.rules.family import LessMeans, Terms
from npnsym.symbolic.rules.patterns import Pattern
from npnsym.symbolic.rules.polynomials import Pairings
from npnsym.symbolic.rules.powers import Hypergeometric
from npnsym.symbolic.rules.rational import PartialFractions
from npnsym.symbolic.rules.smoothing import TiltedMehler
from npnsym.symbolic.rules.unsolved import Symmetric, Unevaluated

_MEHLER = (
    r"Mehler's series for $\mathbb{E}[u v]$ has the terms $\mathbb{E}[u^{(k)}]\, "
    r"\mathbb{E}[v^{(k)}]\, c^k/k!$, where $c$ is the covariance of their arguments. "
    "It ends, since a polynomial has only so many derivatives."
)
_ISSERLIS = Reason(
    "Moments",
    r"By Isserlis' theorem, a centred normal of variance $v$ has the even moments "
    r"$(2n)!\, (v/2)^n/n!$, and its odd moments are 0.",
)
_OF_RULES: dict[type, Reason] = {
    engine.Constant: Reason("A constant", "A variable of variance 0 is equal to its mean."),
    engine.Independence: Reason("Independence", "Uncorrelated Gaussians are independent."),
    engine.Substitution: Reason(
        "One variable",
        "At a correlation of 1 or -1, one variable is a linear function of the other.",
    ),
    engine.Mehler: Reason("Mehler's series", _MEHLER),
    engine.SymbolicMehler: Reason("Mehler's series", _MEHLER),
    engine.Linearity: Reason("Linearity", "Each part of the sum is taken alone."),
    LessMeans: Reason(
        "Covariance", "A covariance is the mean of the product, less the product of the means."
    ),
    Terms: Reason("Term by term", "Multiply out, and take the mean of each term."),
    TiltedMehler: Reason("Mehler's series", f"{_MEHLER} It is taken under the tilted law."),
    Pairings: _ISSERLIS,
    Pattern: _ISSERLIS,
    PartialFractions: Reason(
        "Partial fractions",
        r"For a pole $z$ above the real line and a standard normal $Z$, the mean of $1/(Z - z)$ is "
        r"$\mathrm{i} \sqrt{2 \pi}\, e^{-z^2/2}\, \Phi(\mathrm{i} z)$. A conjugate pole gives the "
        "conjugate, and a repeated one its derivatives in $z$.",
    ),
    Symmetric: Reason(
        "Symmetry", "Less a constant, it is odd about the mean, and an odd function has mean 0."
    ),
    Unevaluated: Reason("No closed form", "No rule applies, so this is left as an integral."),
}
_POWER = Reason(
    "Powers",
    r"For a standard normal $Z$, Euler's integral gives $\mathbb{E}|Z|^q = 2^{q/2}\, "
    r"\Gamma((q + 1)/2)/\sqrt{\pi}$. Taylor's series in a mean sums to Kummer's function, and a "
    "logarithm is the derivative in $q$ at 0.",
)
_POWERS = Reason(
    "Powers",
    r"Integrate Mehler's series term by term, with $\mathbb{E}|Z|^q = 2^{q/2}\, "
    r"\Gamma((q + 1)/2)/\sqrt{\pi}$ for a standard normal $Z$. It is a hypergeometric series "
    "in the squared correlation. A logarithm is the derivative in $q$ at 0.",
)

STEIN = Reason(
    "Stein's lemma",
    r"A power is lowered by $\mathbb{E}[X_a w] = m_a \mathbb{E}[w] + {\textstyle\sum_b} c_{ab}\, "
    r"\mathbb{E}[\partial_b w]$, where $m$ and $c$ are the mean and the covariance of the "
    "vector $X$.",
)
REPEATED = "It is applied until no power is left."
VANISHING = r"Terms in $u\, \delta(u)$ vanish."
CONDITIONED = (
    r"A factor $\delta(u)$ fixes the linear form $u$ at 0. It brings the density of $u$ there, and "
    r"leaves the conditional law, with means $m_a - c_{au} m_u/c_{uu}$ and covariances "
    r"$c_{ab} - c_{au} c_{bu}/c_{uu}$."
)
BLURRED = (
    r"A factor $\varphi(u)$, for a linear form $u$, brings the density at 0 of $u$ plus an "
    r"independent standard normal. It leaves the law given that sum, with means "
    r"$m_a - c_{au} m_u/(1 + c_{uu})$ and covariances $c_{ab} - c_{au} c_{bu}/(1 + c_{uu})$."
)
SHIFTED = (
    r"By completing the square, a factor $e^{t \cdot X}$ brings $e^{t \cdot m + t \cdot c t/2}$, "
    "and tilts the law: its mean moves by $c t$."
)
SQUEEZED = (
    r"A factor $e^{-X \cdot A X/2}$ tilts the law by multiplying $m$ and $c$ by $(I + c A)^{-1}$. "
    r"It brings $e^{-m \cdot A (I + c A)^{-1} m/2}$, over the root of the determinant of $I + c A$."
)
CHANGED_LAW = "The lemma is then applied under the new law, to the other factors."
MOMENTS_OF_X = "Here $m$ and $c$ are the mean and the covariance of the vector $X$."

PROBABILITIES = Reason(
    "Probabilities", "A mean of gates is the probability that some normals are all positive."
)
SMOOTH_GATE = r"For $\Phi(u)$, that normal is $u$ less an independent standard normal."
SHEPPARD = (
    r"For two with zero means and correlation $r$, Sheppard's formula gives "
    r"$(\pi - \arccos r)/2\pi$."
)
THREE_GATES = (
    r"For three it is $1/8$, plus $(\arcsin r)/4\pi$ for the correlation $r$ of each pair."
)
DENSITIES = Reason("Densities", "Each of these has no power left, and is found on its thresholds.")
TILTS = Reason("Exponentials", "Each exponential moves into the Gaussian.")
GATES_LEFT = "The gates that are left give a probability under the new law."

BY_PARTS = "Integration by parts has moved the derivative onto the density."
CONJUGATES = (
    "Waves are complex exponentials, and two conjugate terms give twice the real part of one."
)
ZERO_TERMS = "Terms with a mean of 0 are left out."
CONSTANTS = "A constant added to either factor does not change it."
MEANS = Reason("The means", "The same rules serve in one variable.")
COLLECTING = Reason("Collecting", "Substitute the means just found, and collect like terms.")


def of(rule: Rule) -> Reason:
    if isinstance(rule, Hypergeometric):
        return _POWER if rule.goal.is_single else _POWERS
    if isinstance(rule, Symmetric) and rule.goal.is_pair:
        return Reason(
            "Symmetry", "Less constants, one factor is odd and one even, so they are uncorrelated."
        )
    if isinstance(rule, engine.Mehler) and rule.stand_ins:
        return Reason(
            "Regression",
            "The polynomial is regressed on the one linear form that the other factor sees. Each "
            "derivative of that factor goes with one of the polynomial, along their covariances.",
        )
    return _OF_RULES[type(rule)]
