"""The special functions by name, so that a printed formula can be read back."""

from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.multivariate import (
    ImMultivariateNormalCDF,
    MultivariateNormalCDF,
    ReMultivariateNormalCDF,
)
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.special.parts import (
    ImBivariateNormalCDF,
    ImNormalCDF,
    ReBivariateNormalCDF,
    ReNormalCDF,
)

SPECIAL: dict[str, type] = {
    function.__name__: function
    for function in (
        *(NormalCDF, ReNormalCDF, ImNormalCDF, NormalSpread),
        *(BivariateNormalCDF, ReBivariateNormalCDF, ImBivariateNormalCDF),
        *(MultivariateNormalCDF, ReMultivariateNormalCDF, ImMultivariateNormalCDF),
    )
}
