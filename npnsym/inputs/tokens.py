"""Text to tokens, with typographic signs and common LaTeX read as their plain spellings."""

import re
from typing import NamedTuple

from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.vocabulary import CONSTANTS, FUNCTIONS, GREEK, function_named

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ˣ", "0123456789-+x")
_LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉ᵢⱼ", "0123456789ij")
_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
_SPELLINGS = {
    **dict.fromkeys("−–‐‑", "-"),
    **dict.fromkeys(["×", "·", "⋅", "∗", "∙", r"\cdot", r"\times"], "*"),
    **dict.fromkeys([r"\lvert", r"\rvert", r"\vert", "∣"], "|"),
    **dict.fromkeys(["≤", r"\le", r"\leq"], "<="),
    **dict.fromkeys(["≥", r"\ge", r"\geq"], ">="),
    r"\lt": "<",
    r"\gt": ">",
    "**": "^",
    "÷": "/",
    "⁄": "/",
    "≠": "!=",
    "′": "'",
    "’": "'",
    "（": "(",
    "）": ")",
    **dict.fromkeys(["and", "∧", r"\land", r"\wedge"], "&"),
    **dict.fromkeys(["or", "∨", r"\lor", r"\vee"], "or"),
    **dict.fromkeys(["not", "¬", r"\lnot", r"\neg"], "~"),
    **dict.fromkeys([r"\frac", r"\dfrac", r"\tfrac"], r"\frac"),
}
_NAMES = {**GREEK, "µ": "mu", "∞": "oo", "√": "sqrt", "∛": "cbrt", "ℯ": "e", "𝑥": "x"}
_TOKEN = re.compile(
    r"""(?P<space>(?:[\s$\u200b\ufeff]|\\[,;!\ ]|\\(?:left|right)(?![A-Za-z])
        |(?<![\w.])(?:j?np|numpy|sp|sympy|math|ns|ns\.transforms
            |F|torch|torch\.nn\.functional|jax\.nn|jax\.numpy
            |(?:(?:jax\.)?scipy\.|torch\.)?special)\.(?=[A-Za-z]+\b(?!\.)|\w+\())+)
    |,\s*(?P<keyword>[a-z_]+)\s*=(?!=)
    |["'](?P<option>tanh|none)["']
    |(?P<mixed>[0-9]+[½⅓⅔¼¾])
    |(?P<number>(?:[0-9]+(?:_[0-9]{3})*\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
    |\\(?:operatorname|mathrm|text)\{(?P<upright>[A-Za-z]+)\}
    |(?P<name>(?:\\?[A-Za-z][A-Za-z0-9]*|[GREEK])(?:_\{[A-Za-z0-9]+\}|_[A-Za-z0-9]+|[₀-₉ᵢⱼ]+)*)
    |(?P<raised>[⁻⁺]?(?:[⁰¹²³⁴⁵⁶⁷⁸⁹]+|ˣ))
    |(?P<other>\*\*|[<>=!]=|.)""".replace("GREEK", "".join(GREEK) + "µ"),
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = {*"+-*/^()[]{},|&~!<>'", "<=", ">=", "==", "!=", "or", r"\frac"}
_ESCAPES = dict(zip("\a\b\f\n\r\t\v", "abfnrtv"))
_ESCAPED = re.compile(f"([{''.join(_ESCAPES)}])([A-Za-z]+)")
_COMMANDS = {*GREEK.values(), "times", "text", "tfrac", "right", "rvert", "ne", "neq"}
# What may be written with no sign between: xsin(x), xe^x, sinx.
_WORD = re.compile("|".join(sorted([*FUNCTIONS, "pi", "x", "e"], key=len, reverse=True)))


class Token(NamedTuple):
    kind: str  # "number", "name", "end", or the operator itself
    text: str
    place: int
    spaced: bool


def error_at(text: str, place: int, message: str) -> InputError:
    start = max(0, place - 40)
    excerpt = brief(text[start : start + 70])
    caret = " " * (place - start) + "^"
    return InputError(f"{message}\n    {excerpt}\n    {caret} (character {place + 1})")


def _require_raw(text: str) -> None:
    """Without an r prefix, Python has turned the start of a command into a control character."""
    for match in _ESCAPED.finditer(text):
        command = _ESCAPES[match[1]] + match[2]
        if match[1] in "\a\b\f\v" or command in _COMMANDS or function_named(command):
            message = f'Python has read the start of \\{command} as an escape. Write r"...".'
            raise error_at(text, match.start(), message)


def tokenize(text: str) -> list[Token]:
    limits.require(len(text), limits.LENGTH, "The length of the text")
    _require_raw(text)
    tokens: list[Token] = []
    spaced = False
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "space":
            pieces = _read(match.lastgroup, match[match.lastgroup or 0])
            if len(pieces) > 1 and _is_called(match, pieces):
                pieces = [("name", match[0])]
            if not pieces:
                hint = (
                    " Give the right-hand side alone, or in a condition write ==."
                    if match[0] == "="
                    else ""
                )
                raise error_at(text, match.start(), f"Cannot read {match[0]!r}.{hint}")
            for kind, word in pieces:
                tokens.append(Token(kind, word, match.start(), spaced))
                spaced = False
        spaced = match.lastgroup == "space"
    return [*tokens, Token("end", "", len(text), True)]


def _is_called(match: re.Match[str], pieces: list[tuple[str, str]]) -> bool:
    """erfix(x) names a function that we lack. It is not erfi x times (x)."""
    ends_in_x = pieces[-1] == ("name", "x") and pieces[-2][1] in FUNCTIONS
    return ends_in_x and match.string.startswith("(", match.end())


def _read(group: str | None, word: str) -> list[tuple[str, str]]:
    if group == "keyword":
        return [(",", ","), ("keyword", word)]
    if group == "option":  # GELU's, in PyTorch
        return [("name", str(word == "tanh"))]
    word = _SPELLINGS.get(word, word)
    if word in _OPERATORS:
        return [(word, word)]
    if group == "number":
        return [("number", word.replace("−", "-"))]
    if group == "raised":
        return [token[:2] for token in tokenize(f"^({word.translate(_RAISED)})")[:-1]]
    if word[-1] in _FRACTIONS:
        return [token[:2] for token in tokenize(f"({word[:-1]}+{_FRACTIONS[word[-1]]})")[:-1]]
    if group == "other" and word not in _NAMES:
        return []
    name = re.sub("[₀-₉ᵢⱼ]+", lambda low: "_" + low[0].translate(_LOWERED), word)
    name = _NAMES.get(name[0], name[0]) + re.sub("[{}]", "", name[1:])
    if name.startswith("\\"):
        name = name[1:]
        known = name.partition("_")[0] in (*GREEK.values(), *CONSTANTS) or function_named(name)
        return [("name", name)] if known else []
    words = _WORD.findall(name)
    glued = "x" in words and "".join(words) == name and "xx" not in name
    return [("name", part) for part in (words if glued else [name])]
