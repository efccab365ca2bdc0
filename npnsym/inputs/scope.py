"""What a name in text stands for: a function, a constant, a variable or a parameter."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy as sp

from npnsym.errors import brief
from npnsym.inputs.tokens import Token, error_at
from npnsym.inputs.vocabulary import (
    CONSTANTS,
    FUNCTIONS,
    GREEK,
    IN_ARRAY_LIBRARIES,
    function_named,
)

Names = Mapping[str, Any]

_LONG_NAME = 7  # letters, from which one slip is unlikely to spell another function


class Constructor(NamedTuple):
    """A function in text that takes lists and keywords, as an unevaluated moment does."""

    build: Callable[..., Any]


class Scope(NamedTuple):
    """Unless `variables` are declared, the one variable is x."""

    text: str
    known: Names
    variables: Sequence[str]

    def function(self, token: Token) -> Any:
        """None if it is no function. It may depend on the module in front of it."""
        if isinstance(own := self.known.get(token.text), type | Constructor):
            return own
        if self.text.endswith(("np.", "numpy.", "torch.", "special."), 0, token.place):
            return IN_ARRAY_LIBRARIES.get(token.text) or function_named(token.text)
        return function_named(token.text)

    def split(self, token: Token) -> list[Token]:
        """Declared variables may be run together, as in x1x2."""
        name = token.text
        is_known = name in self.known or name in CONSTANTS or function_named(name)
        if not self.variables or token.kind != "name" or is_known:
            return [token]
        spellings = {own.replace("_", ""): own for own in self.variables}
        pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        words = re.findall(pattern, plain := re.sub("_(?=[0-9])", "", name))
        if "".join(words) == plain:
            return [token._replace(text=spellings[word]) for word in words]
        rest, is_greek = re.sub(pattern, "", plain), _stem(name) in GREEK.values()
        if words and not is_greek and "_" not in plain and (len(rest) == 1 or function_named(rest)):
            raise self._ambiguous(token)
        return [token]

    def value(self, token: Token, is_called: bool, may_be_applied: bool) -> Any:
        """Of a name that is no known function. A word before an operand was meant as one."""
        name, stem = token.text, _stem(token.text)
        if name in self.known:
            return self.known[name]
        if name in CONSTANTS:
            return CONSTANTS[name]
        is_word = len(stem) > 1 and stem not in GREEK.values()
        if is_called or (is_word and may_be_applied):
            meant = [own for own in FUNCTIONS if _is_slip(name.lower(), own)]
            guess = f" Did you mean {meant[0]}?" if meant else ""
            product = f"If it is a parameter, write {brief(name, 20)}*(...)."
            raise self._error(token, f"Unknown function {brief(name, 20)!r}.{guess} {product}")
        if name == "i" or name.lower() == "nan" or name == "None":
            message = f"{name!r} is not a real number. Give a parameter another name."
            raise self._error(token, message)
        if not self.variables:
            if (is_word and len(stem) <= 3 and "x" in stem) or re.fullmatch("x[1-9][0-9]*", name):
                raise self._ambiguous(token)
            before = name.removesuffix("x")
            if is_word and before != name and (before in GREEK.values() or function_named(before)):
                message = f"Ambiguous: is {name!r} one name? Put a space before the x."
                raise self._error(token, message)
        return sp.Symbol(name, real=True)

    def _error(self, token: Token, message: str) -> Exception:
        return error_at(self.text, token.place, message)

    def _ambiguous(self, token: Token) -> Exception:
        message = f"Ambiguous: is {token.text!r} one name, or a product or power? Write * or ^."
        return self._error(token, message)


def _stem(name: str) -> str:
    return name.partition("_")[0].rstrip("0123456789")


def _is_slip(typed: str, name: str) -> bool:
    """Two letters swapped, or one missing from inside a long name.

    Any looser match would lead to other functions: rrelu is not relu, nor erfcx erfc.
    """
    typed, name = typed.replace("_", ""), name.replace("_", "")
    swapped = (name[:k] + name[k + 1] + name[k] + name[k + 2 :] for k in range(len(name) - 1))
    shortened = (name[:k] + name[k + 1 :] for k in range(1, len(name) - 1))
    return typed == name or typed in swapped or (len(name) >= _LONG_NAME and typed in shortened)
