"""A small grammar for mathematics as people type it. Nothing here reaches `eval`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanAtom

from npnsym import symbols
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs import limits, named, vocabulary
from npnsym.inputs.scope import Constructor, Names, Scope
from npnsym.inputs.tokens import Token, error_at, tokenize
from npnsym.inputs.vocabulary import against_zero, decimal, indicator, is_condition

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
_OPERAND_STARTS = {"number", "name", r"\frac", *_CLOSING}
# These name a parameter unless a bracket follows: sin(x + phi), but phi(x).
_ALSO_PARAMETERS = {"gamma", "Gamma", "phi", "step"}


def read_text(text: str, known: Names, keeps_brackets: bool = False) -> sp.Expr:
    """An expression. The names in `known` stand for those symbols and functions.

    SymPy multiplies out the 2(a + b) in 1/(2(a + b)), unless this `keeps_brackets`.
    """
    parser = _Parser(text, {**symbols.BY_NAME, **known})
    parser.multiply = _unexpanded if keeps_brackets else sp.Mul
    if len(parser.tokens) == 2 and parser.at_function():
        return parser.guarded(
            parser.next, vocabulary.apply, parser.scope.function(parser.next), [symbols.x]
        )
    return parser.ended(parser.number_from(parser.condition))


def read_in_variables(text: str, known: Names, variables: Mapping[str, sp.Symbol]) -> Any:
    """An expression or a condition. With the variables x1 and x2, `x_1` is one and `x1x2` both."""
    parser = _Parser(text, {**known, **variables}, variables)
    return parser.ended(parser.condition())


class _Parser:
    """Recursive descent: one method for each level of precedence, loosest first."""

    def __init__(self, text: str, known: Names, variables: Iterable[str] = ()) -> None:
        """Unless `variables` are declared, the one variable is x."""
        self.text, self.variables = text, list(variables)
        self.scope = Scope(text, known, self.variables)
        self.tokens = [own for token in tokenize(text) for own in self.scope.split(token)]
        self.index = self.depth = 0
        self.in_bars, self.multiply = False, sp.Mul

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    def take(self, *kinds: str) -> Token | None:
        if self.next.kind not in kinds:
            return None
        self.index += 1
        return self.tokens[self.index - 1]

    def ended(self, value: Any) -> Any:
        if self.next.kind != "end":
            raise self.error(self.next, f"Unexpected {self.next.text!r}.")
        return value

    def error(self, token: Token, message: str) -> InputError:
        return error_at(self.text, token.place, message)

    def guarded(self, token: Token, build: Callable[..., Any], *arguments: Any) -> Any:
        """SymPy refuses bad arguments in many ways; each becomes an error at the token."""
        try:
            return build(*arguments)
        except (TypeError, ValueError, ArithmeticError, AttributeError, PrecisionError) as error:
            reason = str(error) if isinstance(error, InputError) else "Check its arguments."
            raise self.error(token, f"Cannot apply {brief(token.text, 20)!r}. {reason}") from None

    @contextmanager
    def nested(self, in_bars: bool) -> Iterator[None]:
        outer, self.in_bars = self.in_bars, in_bars
        self.depth += 1
        limits.require(self.depth, limits.NESTING, "The nesting")
        yield
        self.in_bars = outer
        self.depth -= 1

    def number_from(self, level: Callable[[], Any]) -> sp.Expr:
        token = self.next
        return self.as_number(level(), token)

    def as_number(self, value: Any, token: Token) -> sp.Expr:
        """A condition in brackets is 1 where it holds, and 0 elsewhere."""
        if is_condition(value) and token.kind in _CLOSING:
            return indicator(value)
        if not isinstance(value, sp.Expr):
            hint = "(x > 0) in brackets, or a Piecewise" if isinstance(value, Boolean) else "one"
            raise self.error(token, f"A number is needed here. Write {hint}.")
        return value

    def condition(self) -> Any:
        """Relations joined by `&` and `|`; `&` binds tighter."""
        groups = [[self.relation()]]
        while is_condition(groups[-1][-1]) and (token := self.take("&", "|", "or")):
            if token.kind != "&":
                groups.append([])
            groups[-1].append(self.relation())
            if not is_condition(groups[-1][-1]):
                raise self.error(token, "A condition must follow.")
        first = groups[0][0]
        return sp.Or(*(sp.And(*group) for group in groups)) if is_condition(first) else first

    def relation(self) -> Any:
        if token := self.take("~"):
            with self.nested(self.in_bars):
                return self.guarded(token, vocabulary.apply, sp.Not, [self.relation()])
        left, links = self.sum(), []
        while token := self.take(*_RELATIONS):
            right = self.number_from(self.sum)
            links.append(
                self.guarded(token, _RELATIONS[token.kind], self.as_number(left, token), right)
            )
            left = right
        links = list(map(against_zero, links)) if self.variables else links
        return sp.And(*links) if links else left

    def sum(self) -> Any:
        first = self.next
        terms = [self.product()]
        while self.next.kind in ("+", "-"):
            terms.append(self.number_from(self.product))
        if len(terms) == 1:
            return terms[0]
        terms[0] = self.as_number(terms[0], first)
        return self.guarded(first, vocabulary.checked, sp.Add(*terms))

    def product(self) -> Any:
        first = self.next
        value = self.signed()
        if is_condition(value) and self.next.kind in ("*", "/", *_OPERAND_STARTS):
            value = self.as_number(value, first)
        if not isinstance(value, sp.Expr):
            return value
        factors, divided = [value], False
        while (token := self.take("*", "/")) or self.at_operand():
            if not token:
                self.refuse_unclear_product(divided)
            factor = self.number_from(self.signed)
            divided = token is not None and token.kind == "/"
            factors.append(
                self.guarded(token or first, vocabulary.checked, 1 / factor) if divided else factor
            )
        length = sum(limits.digits(n) for f in factors if (n := f.as_coeff_Mul()[0]).is_Rational)
        limits.require(length, limits.DIGITS, "The number of digits in a product")
        return self.guarded(first, vocabulary.checked, self.multiply(*factors))

    def at_operand(self) -> bool:
        return self.next.kind in _OPERAND_STARTS or (self.next.kind == "|" and not self.in_bars)

    def at_function(self) -> bool:
        token = self.next
        if token.kind != "name" or not self.scope.function(token):
            return False
        return token.text not in _ALSO_PARAMETERS or self.tokens[self.index + 1].kind in (
            *_CLOSING,
            "'",
        )

    def refuse_unclear_product(self, divided: bool) -> None:
        token, before = self.next, self.tokens[self.index - 1]
        if divided:
            message = "Ambiguous: is this above or below the line? Write a/(b*c) or (a/b)*c."
            raise self.error(token, message)
        if token.kind == "number" and before.kind in ("number", "name"):
            raise self.error(token, "An operator is missing before this number.")
        if token.kind == before.kind == "|":
            return
        if token.kind == "|" and self.tokens[self.index + 1].kind in ("+", "-"):
            raise self.error(token, "Ambiguous: does this bar open or close? Write abs(...).")

    def signed(self) -> Any:
        signs = ""
        while token := self.take("+", "-"):
            signs += token.kind
        if not signs:
            return self.power()
        return self.multiply(sp.S.NegativeOne ** signs.count("-"), self.number_from(self.power))

    def power(self) -> Any:
        first = self.next
        value = self.atom()
        while token := self.take("!"):
            function = sp.factorial2 if self.take("!") else sp.factorial
            value = self.guarded(token, vocabulary.apply, function, [value])
        if token := self.take("^"):
            base = self.as_number(value, first)
            value = self.guarded(token, vocabulary.power, base, self.exponent())
            self.refuse_unclear_exponent(base)
        return value

    def exponent(self) -> sp.Expr:
        with self.nested(self.in_bars):
            return self.number_from(self.signed)

    def refuse_unclear_exponent(self, base: sp.Expr) -> None:
        """e^2x and x^1/3 are typed for e^(2x) and x^(1/3) as often as for what they say."""
        last, token = self.tokens[self.index - 1], self.next
        runs_on = token.kind == "name" and not token.spaced and not self.at_function()
        one_over = [t.text for t in self.tokens[self.index - 2 : self.index + 1]] == ["^", "1", "/"]
        if (last.kind == "number" and runs_on and (base.is_number or token.text != "e")) or (
            one_over and self.tokens[self.index + 1].kind == "number"
        ):
            raise self.error(token, "Ambiguous: is this part of the exponent? Add brackets.")

    def atom(self) -> Any:
        token = self.next
        if self.at_function():
            return self.call()
        if self.take("number"):
            return self.guarded(token, lambda: decimal(Decimal(token.text)))
        if self.take("name"):
            is_called = self.next.kind == "(" and not self.next.spaced
            return self.scope.value(token, is_called, self.at_operand() or len(self.tokens) == 2)
        if token.kind in _CLOSING:
            items = self.bracketed()
            is_list = len(items) != 1 or self.tokens[self.index - 2].kind == ","
            return items if is_list else items[0]
        if self.take(r"\frac"):
            with self.nested(False):
                above, below = self.number_from(self.atom), self.number_from(self.atom)
            return self.guarded(token, vocabulary.checked, above / below)
        if self.take("|"):
            with self.nested(True):
                inside = self.number_from(self.sum)
            if not self.take("|"):
                raise self.error(token, "This bar is never closed.")
            return self.guarded(token, sp.Abs, inside)
        found = f"{token.text!r}" if token.text else "the end of the text"
        raise self.error(token, f"Expected a number, a name or a bracket, and found {found}.")

    def bracketed(
        self, keywords: dict[str, Any] | None = None, takes_lists: bool = False
    ) -> tuple[Any, ...]:
        """The items. A call's `keywords` are put in that dictionary."""
        opening = self.next
        closing = _CLOSING[opening.kind]
        self.index += 1
        items = []
        with self.nested(False):
            while self.next.kind != closing:
                if keywords is not None and (key := self.take("keyword")):
                    if key.text in ("approximate", "inplace"):
                        keywords[key.text] = self.option()
                    else:
                        keywords[key.text] = (
                            self.sum() if takes_lists else self.number_from(self.sum)
                        )
                    keywords.pop("inplace", None)
                else:
                    items.append(self.condition())
                if not self.take(","):
                    break
        if not self.take(closing):
            raise self.error(self.next, f"Expected {closing!r}, to close {opening.text!r}.")
        return tuple(items)

    def option(self) -> bool:
        token = self.next
        if not isinstance(value := self.atom(), BooleanAtom):
            raise self.error(token, "Give 'tanh' or 'none'.")
        return bool(value)

    def call(self) -> Any:
        token = self.next
        self.index += 1
        if isinstance(own := self.scope.function(token), Constructor):
            return self.construction(token, own)
        if self.text.startswith(("γ", r"\gamma"), token.place):
            raise self.error(
                token, "Ambiguous: a parameter or a function? Write γ*(...) or Γ(...)."
            )
        if self.text.startswith((r"\sqrt[", "√["), token.place):
            return self.root(token)
        exponent, primes = None, 0
        while self.take("'"):
            primes += 1
        limits.require(primes, limits.PRIMES, "The number of primes")
        if caret := self.take("^"):
            with self.nested(False):
                exponent = None if self.next.kind == "-" else self.number_from(self.atom)
            if exponent is None or exponent.is_negative:
                raise self.error(
                    caret, "Ambiguous: an inverse or a reciprocal? Write asin or 1/sin."
                )
        square = self.next.kind == "["
        is_jax = self.text.endswith("jax.nn.", 0, token.place)
        keywords = {"approximate": True} if is_jax and token.text == "gelu" else {}
        is_bracketed = self.next.kind in _CLOSING
        arguments: Any = self.bracketed(keywords) if is_bracketed else [self.bare_argument(token)]
        function = self.scope.function(token)
        if len(arguments) == 2 and token.text in ("Log", "ArcTan") and square:
            # Mathematica's Log[b, u] and ArcTan[u, v] are log(u, b) and atan2(v, u).
            function, arguments = sp.atan2 if function is sp.atan else function, arguments[::-1]
        # A list of one reads as a bracketed number.
        lists = {sp.hyper: (0, 1), named.quantize: (1, 2)}.get(function, ())
        arguments = [
            (a,) if k in lists and not isinstance(a, tuple) else a for k, a in enumerate(arguments)
        ]
        if primes and arguments:
            point, variable = self.as_number(arguments[0], token), sp.Dummy(real=True)
            value = self.guarded(
                token, vocabulary.apply, function, [variable, *arguments[1:]], keywords
            )
            value = vocabulary.derivative(value, variable, primes).xreplace({variable: point})
        else:
            value = self.guarded(token, vocabulary.apply, function, arguments, keywords)
        return value if exponent is None else self.guarded(token, vocabulary.power, value, exponent)

    def construction(self, token: Token, constructor: Constructor) -> Any:
        if self.next.kind != "(":
            raise self.error(self.next, f"Expected '(' after {token.text}.")
        keywords: dict[str, Any] = {}
        arguments = self.bracketed(keywords, takes_lists=True)
        return self.guarded(token, partial(constructor.build, **keywords), *arguments)

    def root(self, token: Token) -> sp.Expr:
        """LaTeX's n-th root, which is the real one."""
        with self.nested(False):
            index, inside = self.number_from(self.atom), self.number_from(self.atom)
        base, sign = (abs(inside), sp.sign(inside)) if index.is_odd else (inside, 1)
        return sign * self.guarded(token, vocabulary.power, base, 1 / index)

    def bare_argument(self, function: Token) -> sp.Expr:
        """In `sin 2x cos x` the argument runs up to the next function or operator."""
        with self.nested(self.in_bars):
            factors = [self.number_from(self.signed)]
            while self.next.kind in ("name", "number") and not self.at_function():
                self.refuse_unclear_product(False)
                factors.append(self.number_from(self.power))
        argument, token = sp.Mul(*factors), self.next
        is_root = function.text in ("sqrt", "cbrt")
        over_number = token.kind == "/" and self.tokens[self.index + 1].text != "x"
        times_more = token.kind in ("*", "(") and not argument.has(symbols.x)
        if len(factors) > 1 if is_root else over_number or times_more:
            message = f"Ambiguous: where does the argument of {function.text} end? Add brackets."
            raise self.error(function, message)
        return argument


def _unexpanded(*factors: sp.Expr) -> sp.Expr:
    weight, rest = sp.Mul(*factors, spare := sp.Dummy()).as_coeff_Mul()
    rest = rest.xreplace({spare: sp.S.One})
    return sp.Mul(weight, rest, evaluate=weight == 1 or not rest.is_Add)
