# The public names. `__init__.py` reads this list, and loads each on first use.
from . import graphs as graphs, transforms as transforms
from .derivation.pair import derive as derive
from .derivation.worked import Derivation as Derivation
from .errors import (
    DivergenceError as DivergenceError,
    InputError as InputError,
    NpnsymError as NpnsymError,
    PrecisionError as PrecisionError,
    RepairWarning as RepairWarning,
    UnattainableError as UnattainableError,
)
from .export.lambdify import lambdify as lambdify
from .export.reading import parse as parse
from .floats.marginal import to_marginal as to_marginal
from .inverse.correlation import correlation_range as correlation_range, latent_rho as latent_rho
from .inverse.formula import inverse_tau as inverse_tau
from .inverse.matrices import (
    latent_correlation as latent_correlation,
    latent_covariance as latent_covariance,
)
from .joint.gaussian import Gaussian as Gaussian
from .joint.stats import expect as expect
from .matrices.pairs import transform_pairs as transform_pairs
from .matrices.transforming import (
    transform_covariance as transform_covariance,
    transform_mean as transform_mean,
    transform_precision as transform_precision,
    transform_product_moment as transform_product_moment,
)
from .model.data import normal_scores as normal_scores
from .model.distribution import Nonparanormal as Nonparanormal
from .model.estimation import estimate_correlation as estimate_correlation
from .model.learning import LearnedGraph as LearnedGraph, learn_graph as learn_graph
from .special.bivariate import BivariateNormalCDF as BivariateNormalCDF
from .special.gram import GramRoot as GramRoot
from .special.multivariate import (
    ImMultivariateNormalCDF as ImMultivariateNormalCDF,
    MultivariateNormalCDF as MultivariateNormalCDF,
    ReMultivariateNormalCDF as ReMultivariateNormalCDF,
)
from .special.normal import NormalCDF as NormalCDF, NormalSpread as NormalSpread
from .special.parts import (
    ImBivariateNormalCDF as ImBivariateNormalCDF,
    ImNormalCDF as ImNormalCDF,
    ReBivariateNormalCDF as ReBivariateNormalCDF,
    ReNormalCDF as ReNormalCDF,
)
from .symbolic.closed_forms import (
    F as F,
    G as G,
    expectation as expectation,
    expected_derivative as expected_derivative,
    gaussian_moment as gaussian_moment,
    kappa as kappa,
    lam as lam,
    product_moment as product_moment,
    tau as tau,
    tau_series as tau_series,
    variance as variance,
)
from .symbolic.unevaluated.moment import is_closed_form as is_closed_form
from .symbols import (
    mu_i as mu_i,
    mu_j as mu_j,
    rho as rho,
    sigma_ii as sigma_ii,
    sigma_ij as sigma_ij,
    sigma_jj as sigma_jj,
    x as x,
)
from .theorem.expansion import precision_expansion as precision_expansion
from .theorem.measuring import structure as structure
from .theorem.report import Structure as Structure
from .verify.checking import check as check
from .verify.evaluation import Estimate as Estimate, evaluate as evaluate
from .verify.report import Check as Check
from .writing.formula import latex as latex

__version__: str
