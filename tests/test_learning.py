import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import npnsym as ns


def chain_sample(size, count, f, seed):
    cov = np.linalg.inv(ns.graphs.chain(size, 0.4))
    return ns.Nonparanormal(latent_cov=cov, transform=f).rvs(count, rng=seed)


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


@pytest.mark.parametrize("alpha", [None, 0.1])
def test_a_failed_solver_is_an_error(monkeypatch, alpha):
    def fail(*args, **options):
        raise FloatingPointError

    monkeypatch.setattr("sklearn.covariance.graphical_lasso", fail)
    with pytest.raises(ns.PrecisionError, match="graphical lasso"):
        ns.learn_graph(chain_sample(4, 200, "x", 0), alpha=alpha)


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
