"""The quantities that can be derived, evaluated and checked."""

from enum import StrEnum


class Quantity(StrEnum):
    TAU = "tau"
    PRODUCT_MOMENT = "product_moment"
    KAPPA = "kappa"
    LAM = "lam"
    EXPECTATION = "expectation"
    VARIANCE = "variance"

    @property
    def is_of_pair(self) -> bool:
        """Whether it depends on the law of both variables."""
        return self in (Quantity.TAU, Quantity.PRODUCT_MOMENT)

    @property
    def is_constant(self) -> bool:
        """Whether it is taken at a standard normal, whatever the law of X is."""
        return self in (Quantity.KAPPA, Quantity.LAM)

    @property
    def takes_g(self) -> bool:
        return self.is_of_pair or self is Quantity.LAM

    @property
    def power(self) -> int:
        """The power of |f| whose mean must be finite."""
        return 1 if self in (Quantity.EXPECTATION, Quantity.LAM) else 2
