"""Draws the two figures of the docs. The derivation needs pdflatex and pdftoppm."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

import npnsym as ns

DOCS = Path(__file__).parent

ns.check("sin(x)", dps=100).plot().figure.savefig(
    DOCS / "convergence.png", dpi=100, bbox_inches="tight"
)

with TemporaryDirectory() as folder:
    Path(folder, "page.tex").write_text(ns.derive("sin(x)", quantity="tau").latex(standalone=True))
    for command in (
        "pdflatex -interaction=batchmode page",
        "pdftoppm -r 150 -png -singlefile page.pdf page",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    page = plt.imread(Path(folder, "page.png"))
page = page[: len(page) * 3 // 4]  # above the page number
rows, columns = np.nonzero(page[..., 0] < 1)
plt.imsave(
    DOCS / "derivation.png",
    page[rows.min() - 20 : rows.max() + 20, columns.min() - 20 : columns.max() + 20],
)
