"""Writes docs/closed-forms.md. Run `python docs/closed_forms.py` after a formula changes."""

from pathlib import Path

import npnsym as ns
from npnsym.display.printer import latex

PAGE = Path(__file__).with_name("closed-forms.md")
SHORT = [
    *("x^2", "x^3", "exp(a x)", "sin(a x)", "cos(a x)", "sinh(x)", "cosh(x)", "x cos(x)"),
    *("exp(-x^2/2)", "sign(x)", "step(x)", "step(x - c)", "abs(x)", "relu(x)", "relu(x)^2"),
    *("leaky_relu(x, a)", "erf(x)", "Phi(x)", "abs(x)^c", "signed_power(x, c)", "log(abs(x))"),
]
PAIRS = [
    *(("x", "exp(x)"), ("x", "clip(x, -c, c)"), ("x", "soft_threshold(x, c)")),
    *(("exp(x)", "sign(x)"), ("sin(x)", "sign(x)"), ("relu(x)", "erf(x)")),
]
LONG = ["gelu(x)", "elu(x)", "clip(x, -c, c)"]
INTRODUCTION = """# Closed forms

A sample of what `ns.tau`, `ns.kappa` and `ns.lam` derive, at zero means and with c > 0.
[The mathematics](mathematics.md) defines the families and the special functions.
`python docs/closed_forms.py` writes this page, and a test keeps it current.
"""


def read(text):
    return ns.parse(text, positive=["c"])


def row(names, formulas):
    cells = [*(f"`{name}`" for name in names), *(f"$`{latex(value)}`$" for value in formulas)]
    return "| " + " | ".join(cell.replace("|", r"\vert ") for cell in cells) + " |"


def page():
    lines = [INTRODUCTION, "## One function\n", "| f | tau | kappa | lambda |", "|---|---|---|---|"]
    lines += [row([f], [form(read(f)) for form in (ns.tau, ns.kappa, ns.lam)]) for f in SHORT]
    lines += ["\n## Two functions\n", "| f | g | tau |", "|---|---|---|"]
    lines += [row(pair, [ns.tau(*map(read, pair))]) for pair in PAIRS]
    for f in LONG:
        lines.append(f"\n## `{f}`")
        for name, form in {"tau": ns.tau, "kappa": ns.kappa, "lambda": ns.lam}.items():
            lines.append(f"\n{name} is\n\n```math\n{ns.latex(form(read(f)))}\n```")
    # GitHub does not render \operatorname.
    return "\n".join(lines).replace(r"\operatorname", r"\mathrm") + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
