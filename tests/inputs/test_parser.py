import pytest
import sympy as sp
from hypothesis import given, settings, strategies as st

import npnsym as ns
from npnsym import x

a, phi = sp.symbols("a phi", real=True)
STEP_UP = sp.Piecewise((x, x > 0), (0, True))


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (x**3, ["x^3", "x**3", "x³", "x^{3}", " x ^ 3 ", "x*x·x", "$x^3$", "pow(x, 3)"]),
        (2 * x, ["2x", "2 x", "2*x", "2×x", "2(x)", "2.0x", "x+x", r"2\cdot x", "2e0x"]),
        (-x, ["-x", "−x", "–x", "---x"]),
        (sp.sin(x), ["sin x", "Sin(x)", "SIN(x)", "Sin[x]", "sinx", "sin", r"\sin x", "np.sin(x)"]),
        (sp.exp(x), ["e^x", "exp x", "E**x", "eˣ", "e^{x}"]),
        (sp.exp(-(x**2)) / 2, ["e^-x^2/2", "½e^(-x²)", r"\frac{e^{-x^2}}{2}"]),
        (x * sp.exp(x), ["xe^x", "x e^x", "x exp(x)"]),
        (sp.sin(x) * sp.cos(x), ["sin x cos x", "sin(x)cos(x)"]),
        (sp.sin(x) ** 2, ["sin^2 x", "sin²x", "sin^2(x)", "sin(x)^2"]),
        (sp.sin(x) / x, ["sin x / x"]),
        (sp.sin(a * x), ["sin(a x)", "sin a x"]),
        (sp.sin(x + phi), ["sin(x + phi)", "sin(x + φ)"]),
        (sp.pi * x, ["πx", "π x", r"\pi x", "pi*x"]),
        (sp.sqrt(abs(x)), ["√|x|", "sqrt(Abs(x))", r"\sqrt{\left|x\right|}"]),
        (abs(abs(x) - 1), ["||x| - 1|"]),
        (x * abs(x), ["x|x|"]),
        (sp.log(abs(x)), ["ln|x|", "log(abs(x))"]),
        (sp.atan(x) + sp.sign(x), ["arctan(x) + sgn(x)"]),
        (sp.Max(x, 0), ["max(x, 0)", "relu(x)", "ReLU(x)"]),
        (STEP_UP, ["Piecewise((x, x > 0), (0, True))"]),
        (
            sp.Piecewise((1, (x < 0) | (x > 1)), (0, True)),
            ["Piecewise((1, (x<0)|(x>1)), (0, True))"],
        ),
        (
            sp.Piecewise((1, (x > 0) & (x <= 1)), (0, True)),
            ["Piecewise((1, 0 < x ≤ 1), (0, True))"],
        ),
        (3 * x / 2, ["1½x"]),
        (sp.sign(x) * sp.cbrt(abs(x)), [r"\sqrt[3]{x}", "∛x"]),
        (x**3 / 6, ["x^3/3!", "x^3/6"]),
        (x / 10, ["0.1x", ".1*x", "1e-1x"]),
        (ns.sigma_ij / ns.sigma_ii, ["sigma_ij/sigma_ii", r"\sigma_{ij}/σ_ii", "σᵢⱼ/σᵢᵢ"]),
    ],
)
def test_spellings_agree(expected, spellings):
    assert [ns.parse(text) for text in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1/2x", "Ambiguous"),
        ("e^2x", "Ambiguous"),
        ("x^1/3", "Ambiguous"),
        ("sin x/2", "Ambiguous"),
        ("sin^-1 x", "Ambiguous"),
        ("sin(ax)", "Ambiguous"),
        ("γ(x + 1)", "Ambiguous"),
        ("x2", "Ambiguous"),
        ("√2x", "Ambiguous"),
        ("tnah(x)", "Did you mean tanh"),
        ("foo x", "Unknown function"),
        ("f(x)", "Unknown function"),
        ("sin(x", "to close"),
        ("|x", "never closed"),
        ("x +", "end of the text"),
        ("", "end of the text"),
        ("0,5x", "Unexpected"),
        ("x 2", "operator is missing"),
        ("y = x", "right-hand side"),
        ("x > 0", "Piecewise"),
        ("1/0", "no value"),
        ("max()", "needs an argument"),
        ("sin(x, 2)", "Check its arguments"),
        ("exp(i x)", "not a real number"),
        ("clip(x, 1, -1)", "Swap them"),
        ("quantize(x, [0, 1], [1, 2])", "one level more"),
    ],
)
def test_errors_give_the_reason_and_the_place(text, reason):
    with pytest.raises(ns.InputError, match=reason) as caught:
        ns.parse(text)
    assert "^ (character" in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9",
        "x^1000000",
        "(x^100)^100",
        "1e999999999",
        "(10^9)!",
        "exp(exp(exp(100)))",
        "exp(10^9 log(3))",
        "hermite(100000, x)",
        "(" * 500 + "x" + ")" * 500,
        "sin " * 500 + "x",
        "x^" * 500 + "x",
        "x+" * 40_000 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_limits(text):
    with pytest.raises(ns.InputError, match="past the limit"):
        ns.parse(text)


def test_text_is_never_executed(tmp_path):
    target = tmp_path / "made"
    code = f"__import__('pathlib').Path({str(target)!r}).touch()"
    for call in (
        lambda: ns.tau(code),
        lambda: ns.tau(lambda _: code),
        lambda: ns.tau("x", cov=[[code, 0], [0, 1]]),
        lambda: ns.expectation("x", mean=code),
        lambda: ns.F("x", k=code),
        lambda: ns.check("x", formula=code),
        lambda: ns.lambdify([], code),
        lambda: ns.is_closed_form(code),
        lambda: ns.transforms.relu(code),
    ):
        with pytest.raises(ns.InputError):
            call()
    assert not target.exists()


def test_positive_parameters():
    (symbol,) = ns.parse("c x", positive=["c"]).free_symbols - {x}
    assert symbol.is_positive
    assert a.is_positive is None and ns.parse("a") == a


WORDS = "x a 2 0 9 1.5 e pi oo + - * / ^ ( ) | , ! < & [ ] sin exp log sqrt max Piecewise clip True"


@settings(max_examples=400)
@given(
    st.one_of(
        st.text(max_size=20), st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join)
    )
)
def test_any_text_gives_an_expression_or_an_input_error(text):
    try:
        result = ns.parse(text)
    except ns.InputError as error:
        assert str(error)
    else:
        assert isinstance(result, sp.Expr)
