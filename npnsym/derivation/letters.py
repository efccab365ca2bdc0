"""Our own letters, kept apart from the caller's."""

import re

import sympy as sp
from sympy.core.function import AppliedUndef

from npnsym.display import names

_GENERIC = set("mcuwtArqvzZ")  # what the reasons use for any mean, form or correlation
_TOKEN = re.compile(r"\\(?:mathbb|mathrm|operatorname)\{\w+\}|\\[A-Za-z]+|.")


class Letters:
    def __init__(self, *exprs: sp.Basic) -> None:
        whole = sp.Tuple(*exprs)
        words = [s.name for s in whole.free_symbols] + [f.name for f in whole.atoms(AppliedUndef)]
        self._taken = set(map(names.symbol, words))

    def own(self, tex: str) -> str:
        """With a tilde, if the caller has it."""
        return rf"\tilde{{{tex}}}" if tex in self._taken else tex

    def of_function(self, f: sp.Expr, usual: str) -> str:
        """An undefined function keeps its name."""
        is_bare = isinstance(f, AppliedUndef) and f.args[0].is_Symbol and len(f.args) == 1
        return names.symbol(f.name) if is_bare else self.own(usual)

    @property
    def has_delta(self) -> bool:
        """Then Dirac's delta is written as the derivative of the step."""
        return r"\delta" in self._taken

    def reworded(self, words: str) -> str:
        """For a sentence that holds none of the caller's symbols."""

        def token(match: re.Match) -> str:
            if match[0] == r"\delta" and self.has_delta:
                return "H'"
            return f"{{{self.own(match[0])}}}" if match[0] in _GENERIC & self._taken else match[0]

        return re.sub(r"\$[^$]*\$", lambda math: _TOKEN.sub(token, math[0]), words)
