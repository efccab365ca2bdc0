"""A table in sections, as text or as LaTeX."""

from collections.abc import Sequence

# A heading, and rows of cells.
Section = tuple[str, Sequence[Sequence[str]]]


def as_text(header: Sequence[str], sections: Sequence[Section]) -> str:
    rows = [header, *(row for _, section in sections for row in section)]
    widths = [max(map(len, column)) for column in zip(*rows)]

    def line(row: Sequence[str]) -> str:
        return "  " + "  ".join(cell.ljust(n) for cell, n in zip(row, widths)).rstrip()

    blocks = ("\n".join([heading, *map(line, section)]) for heading, section in sections)
    return "\n".join([line(header), *blocks])


def as_latex(caption: str, header: Sequence[str], sections: Sequence[Section]) -> str:
    """`caption` and the headings are mathematics. MathJax has no `multicolumn`, so tables nest."""
    top = " & ".join(rf"\text{{{name}}}" for name in header)
    lines = [caption]
    for heading, section in sections:
        body = " \\\\\n".join(" & ".join(row) for row in section)
        table = f"\\begin{{array}}{{lrlrr}}\n{top} \\\\ \\hline\n{body}\n\\end{{array}}"
        lines += [heading, rf"\quad {table}"]
    return "\\begin{align*}\n&" + " \\\\[1ex]\n&".join(lines) + "\n\\end{align*}"
