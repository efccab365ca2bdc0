import tracemalloc

import cases
import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings, strategies as st
from scipy import sparse
from support import ROWS, assert_digits, row_id, substitution

import npnsym as ns

# One is read entry by entry, and one on tiles.
SIZES = [6, 130]


def gram(size, length=5, seed=0):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(size, length))
    vectors *= np.sqrt(rng.uniform(0.5, 2, size) / (vectors**2).sum(axis=1))[:, None]
    return vectors @ vectors.T


def with_correlations(cov, chosen):
    for (i, j), rho in chosen.items():
        cov[i, j] = cov[j, i] = rho * np.sqrt(cov[i, i] * cov[j, j])
    return cov


def assert_entry(result, f, cov, mean, i, j):
    """Against the backend's quadrature of the very same floats."""
    var_i, var_j, value = (sp.Rational(cov[place]) for place in ((i, i), (j, j), (i, j)))
    if value**2 > var_i * var_j * (1 - sp.Rational(1, 10**15)):
        value = sp.sign(value) * sp.sqrt(var_i * var_j)
    pair = (f, f) if isinstance(f, str) else (f[i], f[j])
    law = {"cov": [[var_i, value], [value, var_j]], "mean": [sp.Rational(mean[k]) for k in (i, j)]}
    expected = float(ns.evaluate(*pair, method="quadrature", dps=16, **law))
    error = abs(result[i, j] - expected)
    assert error <= 1e-12 * np.sqrt(result[[i, j], [i, j]]).prod() and error <= 1e-9 * abs(expected)


@pytest.mark.parametrize("row", ROWS, ids=row_id)
def test_reference_values(row):
    for point in row["points"]:
        var_i, var_j, cov, *mean = map(float, substitution(point).values())
        result = ns.transform_covariance(
            [row["f"], row["g"]], [[var_i, cov], [cov, var_j]], mean=mean
        )
        assert result[0, 1] == pytest.approx(float(point["tau"]), rel=1e-9, abs=0)
        assert abs(result[0, 1] - float(point["tau"])) <= 1e-12 * np.sqrt(
            result[0, 0] * result[1, 1]
        )
    assert ns.transform_covariance(row["f"], [[1]])[0, 0] == pytest.approx(
        float(row["kappa"]), rel=1e-12
    )
    assert ns.transform_mean(row["f"], [[1]])[0] == pytest.approx(
        float(row["mean"]), rel=1e-12, abs=0
    )


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(
    "f",
    [
        "relu(x)",
        "gelu(x)",
        "erf(x)",
        "cos(3x)",
        "sign(x)",
        "clip(x, -1, 1)",
        "tanh(x)",
        "softsign(x)",
    ],
)
def test_tiny_zero_and_extreme_correlations(f, size, shifted):
    chosen = {
        (0, 1): 1e-12,
        (0, 2): -1e-6,
        (0, 3): 0,
        (1, size - 1): 1e-9 - 1,
        (2, 3): 1,
        (4, 5): -1,
    }
    cov = with_correlations(gram(size), chosen)
    mean = np.linspace(-1, 2, size) * shifted
    before = cov.copy()
    result = ns.transform_covariance(f, cov, mean=mean, validate=False)
    assert (result == result.T).all() and (cov == before).all()
    for i, j in [*chosen, (3, 3), (2, size - 1), (size - 2, size - 3)]:
        assert_entry(result, f, cov, mean, i, j)


@settings(max_examples=settings.default.max_examples // 2)
@given(st.randoms(use_true_random=True))
def test_random_transforms_one_for_each_variable(rng):
    size = rng.choice(SIZES)
    kinds = [rng.choice([cases.gated, cases.ungated, cases.unsolvable])(rng) for _ in range(3)]
    f = [rng.choice(kinds[: rng.choice([1, 3])]).replace("^(-1/4)", "^(3/2)") for _ in range(size)]
    cov = gram(size, 20, rng.randrange(1000))
    mean = np.array([rng.choice([0, 0.5]) for _ in f])
    cov[np.diag_indices(size)] = np.ceil(cov.diagonal() * 2) / 2
    result = ns.transform_covariance(f, cov, mean=mean)
    for _ in range(4):
        assert_entry(result, f, cov, mean, rng.randrange(size), rng.randrange(size))


@pytest.mark.parametrize(
    ("f", "scale", "mean"),
    [
        ("tanh(x)", 1e-8, 1),
        ("tanh(x)", 1, 100),
        ("atan(exp(x))", 1, 60),
        ("3 + erf(x)", 0.01, -4),
        ("sigmoid(2x)", 1, 30),
        ("softplus(x)", 1e4, 0),
        ("x^2", 1, 1e6),
        ("exp(x)", 30, 0),
        ("step(-8 - x)", 1, 0),
    ],
)
def test_regimes_that_floats_cannot_integrate_directly(f, scale, mean):
    cov = gram(4) * scale
    result = ns.transform_covariance(f, cov, mean=mean)
    for i, j in ((0, 0), (0, 1), (2, 3)):
        assert_entry(result, f, cov, [mean] * 4, i, j)


@pytest.mark.parametrize("size", SIZES)
def test_ordinary_degenerate_input(size):
    cov = gram(size, 2)
    cov[1], cov[:, 1] = cov[0], cov[0]
    cov[1, 1] = cov[0, 1] = cov[1, 0] = cov[0, 0]
    cov[2] = cov[:, 2] = 0
    cov[3, 4] *= 1 + 1e-15
    result = ns.transform_covariance("relu(x)", cov)
    assert (result == result.T).all() and not result[2].any()
    assert result[0, 1] == result[0, 0] == result[1, 1]
    single = ns.transform_covariance("relu(x)", cov.astype(np.float32))
    assert single.dtype == np.float64 and single == pytest.approx(result, abs=1e-6)


def test_known_small_matrices():
    assert ns.transform_covariance("relu(x)", [[0, 0], [0, 1]]) == pytest.approx(
        np.diag([0, 0.34084505690810466])
    )
    assert ns.transform_covariance("relu(x)", [[3, 3], [3, 3]]) == pytest.approx(
        np.full((2, 2), 1.022535170724314)
    )
    assert ns.transform_mean("step(x)", [[0]]) == 0.5


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("place", "value", "both", "message"),
    [
        ((1, 4), 0.123, False, r"cov\[1, 4\].*symmetric"),
        ((4, 1), np.nan, False, r"cov\[4, 1\] is nan"),
        ((1, 4), np.inf, True, r"cov\[1, 4\] is inf"),
        ((1, 4), 2.5, True, r"cov\[1, 4\].*semidefinite"),
        ((3, 3), -1, True, r"cov\[3, 3\] is -1"),
        ((3, 3), 0, True, r"cov\[0, 3\].*semidefinite"),
    ],
)
def test_errors_name_the_entry(size, container, place, value, both, message):
    cov = gram(size)
    cov[place] = value
    if both:
        cov[place[::-1]] = value
    for call in (ns.transform_covariance, ns.transform_mean):
        with pytest.raises(ns.InputError, match=message):
            call("tanh(x)", container(cov))


@pytest.mark.parametrize(
    ("f", "cov", "mean", "error", "message"),
    [
        (["x", "x", "x"], np.eye(2), None, ns.InputError, "3 entries for 2"),
        ("x", np.eye(2), [1, 2, 3], ns.InputError, "3 entries for 2"),
        ("x", np.eye(2), [0, np.nan], ns.InputError, r"mean\[1\]"),
        ("a x", np.eye(2), None, ns.InputError, "SymPy"),
        ("x", np.ones((2, 3)), None, ns.InputError, "square"),
        ("x", [[1, 0], [0]], None, ns.InputError, "square"),
        ("x", np.eye(2) * 1j, None, ns.InputError, "real"),
        ("exp(x^2)", np.diag([0.1, 1]), None, ns.DivergenceError, r"cov\[1, 1\]"),
        ("exp(x)", np.diag([1, 900]), None, ns.PrecisionError, r"cov\[1, 1\].*float64"),
    ],
)
def test_other_errors(f, cov, mean, error, message):
    with pytest.raises(error, match=message):
        ns.transform_covariance(f, cov, mean=mean)


def test_a_data_frame_keeps_its_labels():
    frame = pd.DataFrame([[1, 0.5], [0.5, 2]], ["a", "b"], ["a", "b"])
    f, mean = {"b": "x^2", "a": "x"}, pd.Series({"b": 3, "a": 1})
    result = ns.transform_product_moment(f, frame[["b", "a"]], mean=mean)
    assert result.loc["a", "b"] == pytest.approx(14) and list(result.columns) == ["a", "b"]
    assert ns.transform_mean(f, frame, mean=mean).to_dict() == pytest.approx({"a": 1, "b": 11})
    with pytest.raises(ns.InputError, match="'b'"):
        ns.transform_covariance({"a": "x"}, frame)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.dia_matrix])
def test_a_sparse_covariance_stays_sparse(kind):
    cov = ns.graphs.grid(4, 5, 0.2)
    result = ns.transform_covariance("softplus(x)", kind(cov))
    assert type(result) is kind and (result.toarray() != 0).sum() == np.count_nonzero(cov)
    assert_entry(result.toarray(), "softplus(x)", cov, [0] * 20, 3, 8)
    kernel = ns.transform_product_moment("x^2", kind(cov))
    assert kernel.toarray() == pytest.approx(1 + 2 * cov**2)


def test_sympy_matrices_are_exact():
    w = sp.Symbol("w")
    cov = sp.Matrix([[1, w], [w, 2]])
    assert ns.transform_covariance(["x", "x^3"], cov) == sp.Matrix([[1, 6 * w], [6 * w, 120]])
    assert ns.transform_mean("x^2", cov, mean=[w, 0]) == sp.Matrix([w**2 + 1, 2])
    with pytest.raises(ns.InputError, match="symmetric"):
        ns.transform_covariance("x", sp.Matrix([[1, w], [0, 1]]))


def test_digits():
    cov = np.linalg.inv(ns.graphs.chain(3, 0.3))
    result = ns.transform_covariance("exp(x)", cov, dps=60)
    var, other = mpmath.mpf(str(cov[0, 0])), mpmath.mpf(str(cov[1, 1]))
    middle = (mpmath.mpf(str(cov[0, 1])) + mpmath.mpf(str(cov[1, 0]))) / 2
    assert isinstance(result, mpmath.matrix)
    assert_digits(result[0, 1], mpmath.exp((var + other) / 2) * mpmath.expm1(middle), 60)


@pytest.mark.parametrize("graph", [ns.graphs.star(4, "1/5"), ns.graphs.grid(2, 4, "1/5")])
def test_the_precision_is_the_inverse_in_every_arithmetic(graph):
    cov = mpmath.matrix(graph.inv().evalf(100).tolist())
    tau = mpmath.matrix(cov.rows)
    for i, j in np.ndindex(graph.shape):
        tau[i, j] = mpmath.exp(-(cov[i, i] + cov[j, j]) / 2) * mpmath.sinh(cov[i, j])
    expected = (tau**-1)[1, 2]
    assert_digits(ns.transform_precision("sin(x)", graph)[1, 2], expected, 40)
    assert_digits(ns.transform_precision("sin(x)", graph, dps=50)[1, 2], expected, 50)
    assert_digits(
        ns.transform_precision("sin(x)", np.array(graph, dtype=float))[1, 2], expected, 11
    )


@pytest.mark.parametrize("container", [np.array, sp.Matrix, mpmath.matrix])
def test_a_precision_that_does_not_exist_names_the_variable(container):
    with pytest.raises(ns.InputError, match="variable 0 is constant"):
        ns.transform_precision("relu(x)", container([[0, 0], [0, 1]]))
    with pytest.raises(ns.InputError, match="variable 1 is constant"):
        ns.transform_precision(["x", "3"], container([[1, 0], [0, 1]]))


@pytest.mark.parametrize("f", ["relu(x)", "tanh(x)"])
def test_a_large_matrix_is_never_copied(f):
    cov = gram(3000, 100).astype(np.float32)
    ns.transform_covariance(f, cov[:200, :200])
    tracemalloc.start()
    result = ns.transform_covariance(f, cov)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.45 * result.nbytes
