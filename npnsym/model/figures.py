"""The curves that `Nonparanormal.plot` draws."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npnsym.display import plots
from npnsym.inputs.matrices import Array
from npnsym.model.latent import Latent
from npnsym.model.links import Link

_REACH = 2.7  # deviations of X
_POINTS = 240


def draw(
    joint: Callable[[Array], Array],
    first: Callable[[Array], Array],
    links: Sequence[Link],
    latent: Latent,
    names: Sequence[str],
    typeset: bool,
    ax: Any,
) -> Any:
    grids = []
    for link, mean, var in zip(links, latent.mean, latent.cov.diagonal()):
        ends = link.forward(mean + np.sqrt(var) * np.array([-_REACH, _REACH]))
        grids.append(np.linspace(ends.min(), ends.max(), _POINTS))
    with np.errstate(all="ignore"):
        scores = links[0].backward(grids[0])[0]
    surface = joint(np.stack(np.meshgrid(*grids), axis=-1)) if len(grids) == 2 else None
    return plots.nonparanormal(grids, surface, first(grids[0][:, None]), scores, names, typeset, ax)
