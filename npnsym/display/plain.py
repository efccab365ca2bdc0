"""Our own LaTeX as plain text, so that a terminal shows what a notebook does."""

import re
import unicodedata
from collections.abc import Iterator

from npnsym.display.names import greek

_TOKEN = re.compile(r"\\text(?:bf)?\{[^{}]*\}|\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\\.|.", re.S)
_SIGNS = {rf"\{name}": c for c in map(chr, range(0x391, 0x3CA)) if (name := greek(c))}
_NAMED = (
    "varphi φ varepsilon ε vartheta ϑ varrho ϱ ell ℓ sum Σ int ∫ infty ∞ "
    "partial ∂ cdot · cdots ⋯ ldots … times × "
    "approx ≈ sim ~ leq ≤ geq ≥ neq ≠ pm ± wedge ∧ vee ∨ neg ¬ leftrightarrow ↔ backslash \\ "
    "lfloor ⌊ rfloor ⌋ lceil ⌈ rceil ⌉"
)
_SIGNS |= {rf"\{name}": sign for name, sign in re.findall(r"(\w+) (\S)", _NAMED)}
_SIGNS |= {r"\\": "; ", "&": " ", r"\begin{cases}": "{", r"\end{cases}": "}"}
_SIGNS |= {r"\,": " ", r"\:": " ", r"\quad": " ", r"\;": " "}
_SILENT = re.compile(r"\\(left|right|[Bb]igg?[lr]|math\w+|boldsymbol|textstyle|limits|!)$")
_ACCENTS = {"hat": "CIRCUMFLEX ACCENT", "tilde": "TILDE", "bar": "MACRON", "dot": "DOT ABOVE"}
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


def plain(tex: str) -> str:
    r"""
    >>> plain(r"\frac{1 + \sigma_{ij}^{2}}{2 \pi} e^{-x}")
    '(1 + σ_ij²)/(2 π) e^(-x)'
    """
    text = re.sub(r" +", " ", _group(iter(_TOKEN.findall(tex.replace("{}_", "")))))
    return re.sub(r"(?<=[(\[]) | (?=[)\],])", "", text).strip()


def _group(tokens: Iterator[str]) -> str:
    parts = []
    while (token := next(tokens, "}")) != "}":
        parts.append(_item(token, tokens))
    return "".join(parts)


def _item(token: str, tokens: Iterator[str]) -> str:
    def following() -> str:
        return _item(next(tokens, ""), tokens).strip()

    if token == "{":
        return _group(tokens)
    if token == "^":
        power = following()
        return power.translate(_RAISED) if re.fullmatch(r"-?\d+", power) else f"^{_whole(power)}"
    if token == "_":
        index = following()
        return f"_{index}" if re.fullmatch(r"[\w,.]+", index) else f"_({index})"
    if token == r"\frac":
        above, below = following(), following()
        return f"{f'({above})' if _is_sum(above) else above}/{_whole(below)}"
    if token == r"\binom":
        return f"C({following()}, {following()})"
    if token == r"\sqrt":
        return f"√{_whole(following())}"
    if token[1:] in _ACCENTS:
        return following() + unicodedata.lookup(f"COMBINING {_ACCENTS[token[1:]]}")
    if token.startswith((r"\text{", r"\textbf{")):
        return token.partition("{")[2][:-1]
    if token == r"\operatorname":
        name = following()
        return f"{name} " if name in ("Re", "Im") else name
    if token in _SIGNS:
        return _SIGNS[token]
    if "matrix}" in token:
        return "[" if "begin" in token else "]"
    return "" if _SILENT.match(token) else token.removeprefix("\\")


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"[(\[][^()\[\]]*[)\]]", "_", text)) != text:
        text = shorter
    return text


def _is_sum(text: str) -> bool:
    return bool(re.search(r" [+-] ", _outside_brackets(text)))


def _whole(text: str) -> str:
    """In brackets, unless it reads as one thing."""
    return text if re.fullmatch(r"√?[\w,!]+", _outside_brackets(text)) else f"({text})"
