"""An estimate, on the generous side, of how wide a formula will be set."""

import re
from collections.abc import Iterator
from functools import lru_cache

_TOKEN = re.compile(r"\\text(?:bf)?\{[^{}]*\}|\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\\.|\S")
_OPERATORS = {
    *"+-=<>",
    *map("\\".__add__, ["sim", "approx", "times", "cdot", "geq", "leq", "wedge", "vee"]),
}
_WORDS = re.compile(r"\\(arc)?(sin|cos|tan|cot|sec|csc)h?$|\\(log|exp|max|min)$")
_INVISIBLE = {r"\operatorname", r"\mathrm", r"\mathbb", r"\mathbf", r"\textstyle"}
_WIDTHS = {r"\left": 0.4, r"\right": 0.4, r"\Bigl": 0.25, r"\Bigr": 0.25, r"\sqrt": 1.0}
_WIDTHS |= {",": 0.45, "&": 1.0, r"\quad": 1.0, r"\,": 0.17, r"\;": 0.28, "i": 0.36, "j": 0.46}
_WIDTHS |= {"(": 0.39, ")": 0.39, "[": 0.28, "]": 0.28, "|": 0.28, "'": 0.28, "!": 0.28}
_WIDTHS |= {r"\sum": 1.5, r"\cdots": 1.5, r"\ldots": 1.5, r"\leftrightarrow": 1.6}


@lru_cache(maxsize=8192)
def width(tex: str) -> float:
    """In ems."""
    return _group(iter(_TOKEN.findall(tex)))


def _group(tokens: Iterator[str]) -> float:
    """Of the rows of a matrix or of cases, the widest counts."""
    total, widest = 0.0, 0.0
    for token in tokens:
        if token == "}" or token.startswith(r"\end"):
            break
        if token == r"\\":
            total, widest = 0, max(widest, total)
        else:
            total += _item(token, tokens)
    return max(widest, total)


def _item(token: str, tokens: Iterator[str]) -> float:
    def following() -> float:
        return _item(next(tokens, ""), tokens)

    if token == "{":
        return _group(tokens)
    if token.startswith(r"\begin"):
        return _group(tokens) * (0.75 if "small" in token else 1) + 1.2
    if token in ("^", "_"):
        return 0.78 * following() + 0.05
    if token == r"\frac":
        return max(following(), following()) + 0.4
    if token.startswith((r"\text{", r"\textbf{")):
        font, _, words = token[:-1].partition("{")
        return sum(map(_letter, words)) * (1.16 if font == r"\textbf" else 1)
    if token in _INVISIBLE:
        return 0
    if token in _OPERATORS:
        return 1.3
    if _WORDS.match(token):
        return 0.48 * len(token)
    return _WIDTHS.get(
        token, 0.5 if token.isdigit() else 0.85 if token.strip("\\")[:1].isupper() else 0.6
    )


def _letter(c: str) -> float:
    if c in " ijlft.,;:'r-":
        return 0.35
    return 0.8 if c in "mw" or c.isupper() else 0.52
