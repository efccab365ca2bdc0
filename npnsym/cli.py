"""The command line."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress

import npnsym as ns

_EXIT_STATUS = {"passed": 0, "failed": 1, "inconclusive": 3}
_BAD_INPUT = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="npnsym",
        description="The covariance of f(X_i) and g(X_j), for a Gaussian pair.",
        epilog="Exit status: 0; 1 if a check fails; 2 for bad input; 3 if a check is inconclusive.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    derive = commands.add_parser("derive", help="derive tau, kappa and lambda")
    check = commands.add_parser("check", help="set a formula beside the series")
    for command in (derive, check):
        command.add_argument("f", metavar="F", help='a function of x, such as "sin(x)"')
        command.add_argument("g", metavar="G", nargs="?", help="the second function (default: F)")
        command.add_argument(
            "--quantity",
            metavar="Q",
            help="tau, product_moment, kappa, lam, expectation or variance",
        )
    derive.add_argument("--route", metavar="R", default="auto", help="auto, series or rules")
    derive.add_argument("--latex", action="store_true", help="print an align block")
    check.add_argument("--dps", metavar="N", default=50, help="digits (default: 50)")
    check.add_argument("--formula", metavar="TEXT", help="check this formula in place of ours")
    check.add_argument(
        "--method", metavar="M", default="auto", help="auto, moments, taylor, hermite or quadrature"
    )
    check.add_argument("--order", metavar="N", help="cut the series at this order")
    return parser


def _show(result: object) -> None:
    with suppress(BrokenPipeError):  # the reader, such as `head`, has had enough
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(f"{result}\n".encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # argparse would take -x^2 for an option; a leading space keeps it a value.
    spaced = [
        f" {w}" if w.startswith("-") and w != "-h" and not w.startswith("--") else w for w in words
    ]
    options = vars(_parser().parse_args(spaced))
    try:
        if options.pop("command") == "derive":
            in_latex, derivation = options.pop("latex"), ns.derive(**options)
            _show(derivation.latex() if in_latex else derivation)
            return 0
        result = ns.check(**options)
    except ns.NpnsymError as error:
        print(f"npnsym: {error}", file=sys.stderr)
        return _EXIT_STATUS["inconclusive"] if isinstance(error, ns.PrecisionError) else _BAD_INPUT
    _show(result)
    return _EXIT_STATUS[result.status]
