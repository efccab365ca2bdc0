import json

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from support import DATA, assert_digits

import npnsym as ns
from npnsym import graphs

TABLES = json.loads((DATA / "paper_tables.json").read_text())
w = sp.Symbol("w", real=True)


@pytest.mark.parametrize("name", ["cycle", "star", "grid"])
@pytest.mark.parametrize("arithmetic", ["float", "exact", "digits"])
def test_the_papers_tables(name, arithmetic):
    table = TABLES[name]
    weight = sp.Rational(table["weight"])
    shape = (table["rows"], table["cols"]) if name == "grid" else (table["d"],)
    graph = getattr(graphs, name)(*shape, float(weight) if arithmetic == "float" else weight)
    result = ns.structure("sin(x)", graph, dps=25 if arithmetic == "digits" else None)
    for field in ("covariance", "transformed_covariance", "transformed_precision"):
        for i, printed in table[field].items():
            row = [float(getattr(result, field)[int(i), j]) for j in range(len(printed))]
            assert row == pytest.approx(printed, abs=table["tolerance"])
    assert result.recoverable and not result.failed_hypotheses


def test_the_papers_cycle():
    result = ns.structure("sin(x)", graphs.cycle(8, "1/22"))
    assert (result.delta, result.epsilon) == (sp.Rational(1, 11), sp.Rational(1, 10))
    assert float(result.predicted_precision[0, 0]) == pytest.approx(2.3130, abs=1e-4)
    assert float(result.predicted_precision[0, 1]) == pytest.approx(0.0895, abs=1e-4)
    assert float(result.weakest_edge) == pytest.approx(0.0895, abs=1e-4)
    assert float(result.strongest_non_edge) == pytest.approx(0.0006, abs=1e-4)
    # On an even cycle the bound of Lemma 3.1 is reached.
    assert result.errors["Lemma 3.1"] == pytest.approx(1 / 110)
    assert result.errors["Lemma 3.2"] <= np.exp(1.1) * 0.1**3 * np.cosh(0.1) / 6


def test_the_error_terms_fall_at_the_papers_rates():
    coarse, fine = (ns.structure("sin(x)", graphs.grid(3, 3, v)).errors for v in (0.002, 0.001))
    rates = {name: round(np.log2(coarse[name] / fine[name]), 1) for name in coarse}
    assert rates == {
        "Lemma 3.1": 2,
        "Lemma 3.2": 3,
        "Lemma 3.3": 2,
        "Lemma 3.4": 3,
        "Theorem 3.5": 2,
        "Prediction": 2,
    }


@pytest.mark.parametrize(
    ("f", "precision", "failures"),
    [
        ("x + sin(x) + 1", graphs.chain(3, 0.2), []),
        ("x^2", graphs.chain(3, 0.2), ["not odd"]),
        ("tanh(x)", graphs.chain(3, 0.2), ["unbounded derivatives"]),
        ("sin(2x)", graphs.chain(3, 0.2), ["unbounded derivatives"]),
        ("x^3", 0.6 + 0.4 * np.eye(3), ["delta"]),
        ("x^3", np.diag([1, 1.2, 1]), ["diagonal"]),
    ],
)
def test_failed_hypotheses_are_named_and_the_matrices_still_given(f, precision, failures):
    result = ns.structure(f, precision)
    assert len(result.failed_hypotheses) == len(failures)
    assert all(part in text for part, text in zip(failures, result.failed_hypotheses))
    assert result.transformed_precision @ result.transformed_covariance == pytest.approx(np.eye(3))


def test_an_even_f_shows_its_edges_at_the_second_order():
    result = ns.structure("cos(x)", graphs.chain(4, 0.02))
    assert (result.lam, result.order) == (0, 2)
    assert result.predicted_precision[0, 1] == pytest.approx(
        result.transformed_precision[0, 1], rel=0.01
    )


def test_a_different_f_for_each_node():
    frame = pd.DataFrame(graphs.chain(3, 0.2), list("abc"), list("abc"))
    result = ns.structure({"a": "x", "b": "x^3", "c": "x^2"}, frame)
    assert result.kappa.to_dict() == {"a": 1, "b": 15, "c": 2}
    assert result.lam.loc["a", "b"] == 3 and result.weakest_edge == 0 and not result.recoverable


def test_symbolic_weights():
    result = ns.structure("x^3", graphs.chain(3, w))
    assert result.recoverable is result.delta is None
    expansion = sp.series(sp.cancel(result.transformed_precision[0, 2]), w, 0, 5).removeO()
    assert expansion == ns.precision_expansion("x^3", graphs.chain(3, w), order=4)[0, 2]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "f", ["sin(x)", "abs(x)", "gelu(x)", ["exp(x)", "sign(x)", "x^2", "tanh(x)"]], ids=str
)
def test_the_remainder_falls_at_the_next_order(f, order):
    b = sp.Matrix([[1, 2, 1, 0], [2, 0, -1, 3], [1, -1, -2, 1], [0, 3, 1, 0]])
    remainders = []
    for size in (sp.Rational(1, 1000), sp.Rational(1, 2000)):
        precision = sp.eye(4) + size * b
        expansion = mpmath.matrix(
            ns.precision_expansion(f, precision, order=order).evalf(25).tolist()
        )
        remainders.append(mpmath.mnorm(ns.transform_precision(f, precision, dps=22) - expansion, 1))
    assert float(mpmath.log(remainders[0] / remainders[1], 2)) == pytest.approx(order + 1, abs=0.05)


@pytest.mark.parametrize("f", ["sin(x)", "exp(x)", "relu(x)"])
def test_the_second_order_matches_its_hand_derivation(f):
    b = graphs.from_edges([(0, 1, w), (1, 2, 2 * w), (0, 2, -w), (2, 3, w)]) - sp.eye(4)
    kappa, lam, bend = ns.kappa(f), ns.lam(f), ns.expected_derivative(f, 2, var=1)
    growth = ns.variance(f).diff(ns.sigma_ii).subs(ns.sigma_ii, 1)
    d = sp.diag(*(b * b).diagonal())
    expected = (
        sp.eye(4) / kappa
        + lam / kappa**2 * b
        - lam * (kappa - lam) / kappa**3 * (b * b - d)
        - bend**2 / (2 * kappa**2) * b.multiply_elementwise(b)
        + (lam**2 / kappa**3 - growth / kappa**2) * d
    )
    for ours, theirs in zip(ns.precision_expansion(f, sp.eye(4) + b, order=2), expected):
        assert_digits(ours.subs(w, 3), theirs.subs(w, 3), 25)


def test_graphs():
    def edges(matrix):
        return [tuple(pair) for pair in np.argwhere(np.triu(matrix, 1))]

    assert edges(graphs.cycle(4, 0.1)) == [(0, 1), (0, 3), (1, 2), (2, 3)]
    assert edges(graphs.star(3, 0.1)) == [(0, 1), (0, 2)]
    assert edges(graphs.grid(2, 3, 0.1)) == [(0, 1), (0, 3), (1, 2), (1, 4), (2, 5), (3, 4), (4, 5)]
    assert graphs.chain(2, "w") == sp.Matrix([[1, w], [w, 1]])
    assert graphs.from_edges([(1, 0)], 0.5, d=3).shape == (3, 3)


@pytest.mark.parametrize("edges", [[(0, 0)], [(0, -1)], [(0, 1, 0.2), (1, 0, 0.3)], [(0,)], 5])
def test_bad_edges(edges):
    with pytest.raises(ns.InputError):
        graphs.from_edges(edges, 0.1)


def test_the_plot_and_the_latex_keep_labels_as_text():
    labels = [r"$\bad{", "b_%"]
    result = ns.structure("x^2", pd.DataFrame([[2, 0.5], [0.5, 1]], labels, labels))
    figure = result.plot()
    figure.canvas.draw()
    assert len(figure.axes) == 8 and figure.axes[0].get_xticklabels()[0].get_text() == labels[0]
    assert r"\bad" not in result.latex() and "not odd" in result.latex() + str(result)


def test_a_plot_shows_the_edges_and_not_the_diagonal():
    report = ns.structure("sin(x)", ns.graphs.chain(4, 0.05))
    images = [image for axes in report.plot().axes for image in axes.images]
    assert len(images) == 4
    assert all(image.norm(image.get_array()[1, 2]) > 0.9 for image in images)
