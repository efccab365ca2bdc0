"""A caller's names in LaTeX. One that is plainly a typeset letter is set so; the rest stay text."""

import re
import unicodedata

from sympy.printing.latex import greek_letters_set, translate

_VARIANTS = ("ell", "hbar", "varepsilon", "varphi", "vartheta", "varrho", "varsigma", "lamda")
_LETTERS = [*greek_letters_set, *map(str.capitalize, greek_letters_set), *_VARIANTS]
_WORD = "|".join(sorted(_LETTERS, key=len, reverse=True))
_MARKS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u0308": "ddot"}
_MARKS |= {"\u0301": "acute", "\u0300": "grave", "\u20d7": "vec"}
_FONTS = ("widehat", "overline", "mathbf", "mathrm", "mathcal", "mathsf", "boldsymbol")
_ACCENT = "|".join([*_MARKS.values(), *_FONTS])
_LETTER = rf"\\?(?:{_WORD})|[A-Za-z]"
_SCRIPT = rf"(?:\\(?:{_WORD})(?![A-Za-z]) ?|[A-Za-z0-9,+*()-])+"
_NAME = re.compile(
    rf"(?:\\(?P<accent>{_ACCENT})(?: |(?=[\\{{]))(?P<open>\{{)?)?(?P<letter>{_LETTER})(?(open)\}})"
    rf"(?:(?P<digits>[0-9]+)|_(?P<brace>\{{)?(?P<below>{_SCRIPT}(?:_{_SCRIPT})*)(?(brace)\}}))?"
    rf"(?:\^(?P<curl>\{{)?(?P<above>{_SCRIPT})(?(curl)\}})|(?P<primes>'+))?"
)
_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "<": "{<}",
    ">": "{>}",
    " ": r"\;",
}


def symbol(name: str) -> str:
    r"""
    >>> symbol("θ"), symbol("sigma_ij"), symbol(r"\hat{a}_1"), symbol("a%b")
    ('\\theta', '\\sigma_{ij}', '\\hat{a}_{1}', '\\mathrm{a\\%b}')
    """
    if not (match := _NAME.fullmatch(_in_ascii(name))):
        return escaped(name)
    letter = _letter(match["letter"])
    tex = rf"\{match['accent']}{{{letter}}}" if match["accent"] else letter
    if below := match["digits"] or match["below"]:
        tex += f"_{{{','.join(map(_script, below.split('_')))}}}"
    if match["above"]:
        return f"{{{tex}^{{{_script(match['above'])}}}}}"
    return f"{{{tex}{match['primes']}}}" if match["primes"] else tex


def _letter(word: str) -> str:
    word = word.lstrip("\\")
    return rf"\{word}" if word.startswith("var") else str(translate(word))


def _script(script: str) -> str:
    if script in _LETTERS:
        return _letter(script)
    return re.sub(rf"\\(?:{_WORD})", lambda word: _letter(word[0]), script)


def greek(character: str) -> str | None:
    """The LaTeX name of a Greek letter."""
    match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    word = match and (match[2].lower() if match[1] == "SMALL" else match[2].capitalize())
    return word.replace("amda", "ambda") if word and word.lower() in _LETTERS else None


def _in_ascii(name: str) -> str:
    name = re.sub("(?<![_\u2080-\u209c])(?=[\u2080-\u209c])", "_", name)
    name = unicodedata.normalize("NFKD", name)
    parts = [rf"\{word}" if (word := greek(c)) else c for c in name]
    if parts[1:2] and parts[1] in _MARKS:
        parts[:2] = [rf"\{_MARKS[parts[1]]}{{{parts[0]}}}"]
    return "".join(parts)


def escaped(name: str) -> str:
    def character(c: str) -> str:
        if word := greek(c):
            return _letter(word) + " "
        return _ESCAPES.get(c, c if c.isascii() and c.isprintable() else f"[{ord(c):X}]")

    return rf"\mathrm{{{''.join(map(character, name))}}}"


def text(words: str) -> str:
    """Any words. What is not plainly safe in text mode is escaped in math mode."""
    runs = re.split(r"([^A-Za-z0-9 .,:;()'*/+=-]+)", words)
    return "".join(
        escaped(run) if odd % 2 else rf"\text{{{run}}}" for odd, run in enumerate(runs) if run
    )
