import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats
from sklearn import datasets
from threadpoolctl import threadpool_info

import npnsym as ns


def chain_sample(size, count, f, seed):
    cov = np.linalg.inv(ns.graphs.chain(size, 0.4))
    return ns.Nonparanormal(latent_cov=cov, transform=f).rvs(count, rng=seed)


KINDS = {
    "continuous": np.exp,
    "binary": lambda z: z > 0,
    "rare": lambda z: z > 1,
    "ordinal": lambda z: np.digitize(z, [-0.5, 0.8]),
    "count": lambda z: stats.poisson(2).ppf(special.ndtr(z)),
    "censored": lambda z: np.maximum(z, 0.5),
}


def autoregressive(size, rho):
    return rho ** abs(np.subtract.outer(range(size), range(size)))


def chain_edges(size):
    return [(i, i + 1) for i in range(size - 1)]


def mixed(cov, count, kinds=tuple(KINDS), missing=0, seed=0):
    rng = np.random.default_rng(seed)
    normals = rng.multivariate_normal(np.zeros(len(cov)), cov, count, method="cholesky")
    normals /= np.sqrt(np.diag(cov))
    data = np.transpose([KINDS[kinds[k % len(kinds)]](z) for k, z in enumerate(normals.T)])
    return np.where(rng.random(data.shape) < missing, np.nan, data)


def f1(graph):
    truth = {(i, i + 1) for i in range(len(graph.precision) - 1)}
    return 2 * len(truth & set(graph.edges)) / (len(truth) + len(graph.edges))


def test_normal_scores_average_ties_and_stay_finite():
    scores = ns.normal_scores([0, 0, 0, 2, 7])
    assert stats.norm.cdf(scores) == pytest.approx([0.4, 0.4, 0.4, 0.8, 0.92564], abs=1e-5)


@pytest.mark.parametrize("f", ["x^3", "exp(x)"])
def test_a_chain_is_recovered(f):
    samples = [chain_sample(50, 500, f, seed) for seed in range(3)]
    ranks, scores, gaussian = (
        np.mean([f1(ns.learn_graph(sample, method=method)) for sample in samples])
        for method in ("ranks", "scores", "gaussian")
    )
    assert min(ranks, scores) >= max(0.97, gaussian)


def test_more_variables_than_samples():
    graph = ns.learn_graph(chain_sample(200, 100, "exp(x)", 0))
    assert f1(graph) >= 0.85
    assert np.linalg.eigvalsh(graph.precision)[0] > 0


def test_labels_name_the_edges_and_the_model_is_on_the_datas_scale():
    data = pd.DataFrame(1000 + chain_sample(3, 2000, "exp(x/2)", 0), columns=["a", "$b", "c"])
    data["c"] = data["c"].round()
    graph = ns.learn_graph(data, tolerance=0.1)
    assert graph.edges == [("a", "$b"), ("$b", "c")]
    assert graph.partial_correlation.loc["a", "$b"] == pytest.approx(-0.4, abs=0.06)
    sample = graph.model.rvs(20_000, rng=0)
    assert sample.median().to_numpy() == pytest.approx(data.median().to_numpy(), abs=0.05)
    assert set(sample["c"]) <= set(data["c"])
    assert graph.model.mean().to_numpy() == pytest.approx(data.mean().to_numpy(), abs=0.05)
    graph.plot().figure.canvas.draw()


@pytest.mark.parametrize("column", [[1, np.nan, 2], ["u", "v", "w"], [4, 4, 4], [1, None, 2]])
@pytest.mark.parametrize("call", [ns.learn_graph, ns.normal_scores])
def test_a_bad_column_is_refused_by_name(call, column):
    with pytest.raises(ns.InputError, match="'height'"):
        call(pd.DataFrame({"age": [1, 3, 2], "height": column}))


def test_a_strong_block_does_not_hide_a_weak_one():
    strong = 0.95 ** abs(np.subtract.outer(range(10), range(10)))
    cov = linalg.block_diag(strong, np.linalg.inv(ns.graphs.chain(10, 0.4)))
    data = ns.Nonparanormal(latent_cov=cov, transform="x").rvs(2000, rng=0)
    assert {(i, i + 1) for i in range(10, 19)} <= set(ns.learn_graph(data).edges)


def test_the_model_keeps_ties_caps_and_long_tails():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((4, 2000))
    columns = (
        np.minimum(z[0], 0.3),
        np.exp(z[1]),
        (100 + z[2]) * (z[3] > -1.9),
        rng.poisson(200, 2000),
    )
    data = np.transpose(columns)
    model = ns.learn_graph(data).model
    assert (abs(model.mean() - data.mean(axis=0)) < 0.02 * data.std(axis=0)).all()
    assert np.isfinite(model.marginal([1, 2, 3]).logpdf(data[:, 1:])).all()


def test_two_samples_show_no_edges():
    assert ns.learn_graph(np.random.default_rng(0).standard_normal((2, 6))).edges == []


@pytest.mark.parametrize("method", ["ranks", "scores"])
@pytest.mark.parametrize("rho", [0.7, -0.4, 0.98])
def test_ties_and_gaps_leave_no_bias(method, rho):
    for kinds in (*((kind,) for kind in KINDS), ("continuous", "rare"), ("count", "censored")):
        data = mixed([[1, rho], [rho, 1]], 60_000, kinds, 0.1)
        found = ns.learn_graph(data, method=method, alpha=1).correlation[0, 1]
        assert found == pytest.approx(rho, abs=0.03 if "rare" in kinds else 0.015)


def test_a_two_by_two_table_gives_the_tetrachoric_correlation():
    data = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [50_000, 10_000, 25_000, 15_000], axis=0)
    rho = ns.estimate_correlation(data)[0, 1]
    chance = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(special.ndtri([0.6, 0.75]))
    assert chance == pytest.approx(0.5, abs=1e-5)


def test_rare_events_that_never_meet_are_not_opposites():
    data = np.zeros((500, 2))
    data[:5, 0] = data[5:10, 1] = 1
    assert abs(ns.estimate_correlation(data)[0, 1]) < 0.5
    assert ns.learn_graph(data).edges == []


@pytest.mark.parametrize("count", [500, 5000, 50_000])
def test_a_binary_chain(count):
    data = mixed(autoregressive(10, 0.7), count, ["binary"])
    assert ns.learn_graph(data).edges == chain_edges(10)


@pytest.mark.parametrize(
    "precision",
    [
        ns.graphs.chain(18, 0.4),
        ns.graphs.grid(4, 4, 0.25),
        np.kron(np.eye(2), ns.graphs.star(9, 0.3)),
        np.linalg.inv(autoregressive(12, 0.9)),
    ],
)
def test_mixed_columns_with_gaps(precision):
    truth = [tuple(edge) for edge in np.argwhere(np.triu(abs(precision) > 1e-9, 1))]
    assert ns.learn_graph(mixed(np.linalg.inv(precision), 20_000, missing=0.2)).edges == truth


def test_few_rows_are_complete():
    data = mixed(autoregressive(50, 0.6), 1000, ["continuous"], 0.1)
    assert ns.learn_graph(data).edges == chain_edges(50)


def test_a_strong_chain_and_its_path():
    graph = ns.learn_graph(mixed(autoregressive(20, 0.95), 500, ["continuous"]))
    assert graph.edges == chain_edges(20)
    row = next(row for row in graph.path if row.alpha == graph.alpha)
    assert row.edges == graph.edges and row.ebic == min(own.ebic for own in graph.path)
    gaps = (np.linalg.inv(graph.precision) - graph.correlation)[graph.precision != 0]
    assert abs(gaps).max() < 1e-7


def test_a_correlation_matrix_needs_its_count():
    matrix = np.corrcoef(chain_sample(6, 1000, "x", 0).T)
    with pytest.raises(ns.InputError, match="n="):
        ns.learn_graph(matrix)
    graph = ns.learn_graph(matrix, n=1000)
    assert graph.edges == chain_edges(6)
    assert graph.model.cov()[0, 1] == pytest.approx(matrix[0, 1], abs=0.02)


@pytest.mark.parametrize("alpha", [0.3, 0.01, 1e-5, 0])
def test_the_lasso_meets_its_optimality_conditions(alpha):
    for graph in (
        ns.learn_graph(datasets.load_breast_cancer().data, alpha=alpha),
        ns.learn_graph(autoregressive(20, 0.95), n=500, alpha=alpha),
    ):
        gaps = np.linalg.inv(graph.precision) - graph.correlation
        signs = np.sign(graph.precision) - np.eye(len(gaps))
        assert abs(gaps).max() <= alpha + 1e-8
        assert abs(gaps - alpha * signs)[graph.precision != 0].max() <= 1e-8


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a, b: (a, a), "duplicates"),
        (lambda a, b: (a, np.where(b > 1, np.nan, -np.exp(a))), "duplicates"),
        (lambda a, b: (a > 0, a <= 0), "duplicates"),
        (lambda a, b: (np.where(a > 0, a, np.nan), np.where(a < 0.02, b, np.nan)), "overlap"),
        (lambda a, b: (a > 0, np.where(a > 0, b, np.nan)), "constant"),
    ],
)
def test_a_bad_pair_is_refused_by_name(change, reason):
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    frame = pd.DataFrame(dict(zip(("age", "pay", "tax"), (c, *change(a, b)))))
    with pytest.raises(ns.InputError, match=r"'pay'.*'tax'") as error:
        ns.estimate_correlation(frame)
    assert reason in str(error.value)


def survey():
    data = mixed(
        autoregressive(5, 0.6), 3000, ["ordinal", "binary", "count", "censored", "continuous"], 0.1
    )
    frame = pd.DataFrame(data, columns=["size", "owner", "visits", "debt", "pay"])
    codes = frame["size"].fillna(-1).astype(int)
    frame["size"] = pd.Categorical.from_codes(codes, ["small", "medium", "large"], ordered=True)
    return data, frame.astype({"owner": "boolean", "visits": "Int64"})


def test_pandas_columns_of_each_kind():
    data, frame = survey()
    frame["pay"] = pd.to_datetime(1e6 * frame["pay"], unit="s")
    found = ns.estimate_correlation(frame)
    assert found.to_numpy() == pytest.approx(ns.estimate_correlation(data))
    assert list(found.index) == list(frame.columns)
    with pytest.raises(ns.InputError, match=r"'size'.*unordered"):
        ns.estimate_correlation(frame.assign(size=frame["size"].cat.as_unordered()))


@pytest.mark.slow
def test_a_mixed_model_agrees_with_its_own_samples():
    data, frame = survey()
    model = pickle.loads(pickle.dumps(ns.learn_graph(frame).model))
    assert np.isfinite(model.logpdf(frame[:200])).all()
    sample = model.rvs(200_000, rng=0)
    coded = sample.assign(size=sample["size"].cat.codes)
    assert (
        abs(
            coded.corr("spearman").to_numpy() - pd.DataFrame(data).corr("spearman").to_numpy()
        ).max()
        < 0.06
    )
    assert model.cov().to_numpy() == pytest.approx(coded.cov().to_numpy(), abs=0.02, rel=0.05)

    values = {"size": "large", "owner": 1, "visits": 3, "debt": 0.5}
    chosen = (sample[list(values)] == pd.Series(values)).all(axis=1)
    assert model.marginal(list(values)).pdf(pd.Series(values)) == pytest.approx(
        chosen.mean(), rel=0.05
    )
    given, pay = model.condition(values), sample["pay"][chosen]
    assert given.mean()["pay"] == pytest.approx(pay.mean(), rel=0.05)
    assert given.rvs(50_000, rng=0)["pay"].median() == pytest.approx(pay.median(), rel=0.05)
    assert given.cdf([1.0]) == pytest.approx((pay <= 1).mean(), abs=0.02)
    grid = np.linspace(0.5, 1, 2001)
    assert integrate.trapezoid(given.pdf(grid), grid) == pytest.approx(
        np.ptp(given.cdf([0.5, 1])), rel=2e-3
    )


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes"])
def test_standard_data_sets(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).data.sample(frac=1, random_state=0)
    train, test = frame[: len(frame) * 7 // 10], frame[len(frame) * 7 // 10 :]
    model = ns.learn_graph(train).model
    assert np.isfinite(model.logpdf(test)).all()
    assert np.diag(model.cov()) == pytest.approx(train.var().to_numpy(), rel=0.1)
    assert np.isfinite(model.condition(test.iloc[0, :2]).mean()).all()
    ranks = model.rvs(20_000, rng=0).corr("spearman")
    assert abs(ranks - train.corr("spearman")).to_numpy().max() < 0.2


def test_a_column_can_be_named_discrete():
    data = datasets.load_iris().data
    sample = ns.learn_graph(data, discrete=[0]).model.rvs(500, rng=0)
    assert set(sample[:, 0]) <= set(data[:, 0]) and len(set(sample[:, 3])) == 500


def test_no_global_state_changes():
    def job(seed):
        ns.learn_graph(chain_sample(8, 300, "x", seed)).model.cov()
        ns.to_marginal(stats.gamma(2))(np.linspace(-9, 9, 50))

    def state():
        return np.random.get_state()[1].tolist(), threadpool_info(), list(warnings.filters)

    job(0)
    before = state()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, range(6)))
    assert state() == before


def table_of(counts):
    return np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0)


def test_an_empty_cell_is_evidence_of_an_edge():
    for counts in ([100, 800, 0, 100], [100, 800, 1, 99], [15, 885, 0, 100]):
        is_clear = stats.fisher_exact(np.reshape(counts, (2, 2))).pvalue < 1e-3
        assert bool(ns.learn_graph(table_of(counts)).edges) == is_clear
    assert abs(ns.estimate_correlation(table_of([980, 10, 10, 0]))[0, 1]) < 0.15


def test_rare_columns_leave_the_others_their_dependence():
    data = np.hstack([mixed(0.3 + 0.7 * np.eye(30), 1800, ["continuous"]), np.zeros((1800, 5))])
    for k in range(5):
        data[2 * k : 2 * k + 2, 30 + k] = 1
    latent = ns.learn_graph(data).model.latent_cov[:30, :30]
    assert abs(latent - 0.3)[np.triu_indices(30, 1)].max() < 0.1


def test_rare_events_may_fall_in_the_gaps_of_another_column():
    rng = np.random.default_rng(0)
    data = np.where(rng.random((300, 30)) < 0.2, np.nan, rng.random((300, 30)) < 0.02)
    assert len(ns.learn_graph(data[:, np.nanstd(data, axis=0) > 0]).edges) <= 1


def test_atoms_keep_their_mass():
    normal = np.random.default_rng(0).normal(size=(2000, 3))
    count = stats.nbinom(0.5, 0.05).ppf(special.ndtr(normal[:, 0]))
    spiked = np.where(abs(normal[:, 1]) < 0.8, 0.1, normal[:, 1] + 0.1)
    data = np.transpose([count, spiked, np.clip(normal[:, 2], -1.7, 0.3)])
    model = ns.learn_graph(data).model
    samples = model.rvs(50_000, rng=0)
    assert samples[:, 0].min() == 0
    for k, atom in enumerate([0, 0.1, 0.3]):
        share = (data[:, k] == atom).mean()
        assert (samples[:, k] == atom).mean() == pytest.approx(share, abs=0.01)
        assert model.marginal([k]).pdf(atom) == pytest.approx(share)
    assert model.mean() == pytest.approx(samples.mean(axis=0), abs=0.1)


@pytest.mark.parametrize("steps", [2, 10])
def test_unseen_points_of_a_grid_have_a_chance(steps):
    data = np.round(2 * np.log(mixed(autoregressive(2, 0.5), 2000, ["continuous"]))) / steps
    assert np.isfinite(ns.learn_graph(data[:100]).model.logpdf(data[100:])).all()


def test_times_categories_and_gaps_as_values():
    days, y, level = np.log(mixed(autoregressive(3, 0.7), 300, ["continuous"])).T
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * days, "D")
    level = pd.cut(level, [-9, 0, 9], labels=["low", "high"])
    frame = pd.DataFrame({"when": when.date, "y": y, "level": level})
    model, day = ns.learn_graph(frame).model, pd.Timestamp("2020-03-01")
    for value in (day, day.date(), day.to_datetime64(), "2020-03-01"):
        mean = model.condition({"when": value, "level": pd.NA}).mean()
        assert mean["y"] == pytest.approx(0.7 * 0.6, abs=0.15)
    with pytest.raises(ns.InputError, match="date"):
        model.condition({"when": "3/1/2020"})
    expected = model.logpdf(frame[:3])
    assert model.logpdf(frame[:3].to_numpy()) == pytest.approx(expected)
    assert model.logpdf(frame.iloc[0, ::-1].to_dict()) == pytest.approx(expected[0])
    assert model.marginal("level").cdf("low") == pytest.approx((level == "low").mean())


def test_a_printed_or_pairwise_matrix_is_taken():
    data = np.log(mixed(autoregressive(20, 0.9), 100, ["continuous"], missing=0.2))
    cov = pd.DataFrame(data).corr().round(2) * np.outer(*[np.arange(1, 21)] * 2)
    assert np.linalg.eigvalsh(cov)[0] < 0
    graph = ns.learn_graph(cov, n=100)
    assert len(set(graph.edges) & set(chain_edges(20))) > 15
    assert np.diag(graph.model.cov()) == pytest.approx(np.arange(1, 21) ** 2)
    with pytest.raises(ns.InputError, match="semidefinite"):
        ns.learn_graph([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], n=100)


def test_new_style_marginals_pickle():
    normal = stats.Normal(mu=100, sigma=15)
    laws = [
        normal,
        stats.Mixture([normal, stats.Normal()]),
        stats.make_distribution(stats.gamma)(a=2),
    ]
    model = ns.Nonparanormal.from_marginals(laws, latent_correlation=np.eye(3))
    assert pickle.loads(pickle.dumps(model)).mean() == pytest.approx([100, 50, 2])
