"""Draws the README's figure."""

from pathlib import Path

import npnsym as ns

if __name__ == "__main__":
    figure = ns.check("sin(x)", dps=100).plot().figure
    figure.savefig(Path(__file__).with_name("convergence.png"), dpi=100, bbox_inches="tight")
