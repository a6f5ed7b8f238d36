"""Which rows `suggest` proposes, and what a refit reuses."""

import gc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import entr
from sklearn.datasets import load_digits

import ssl_ppl
from ssl_ppl import models, suggest
from ssl_ppl.advice.active import Shortlist, opinions
from ssl_ppl.advice.active.graph_process import NOISE, GraphProcess, VarianceReduction
from ssl_ppl.core import recent
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.duplicates import merge_duplicates
from ssl_ppl.fitting.single import resolve
from ssl_ppl.models.parts.bases import graphs

CAREFUL = ["variance", "committee", "information", "density"]
STRATEGIES = [*CAREFUL, "margin", "random"]

CENTRES = 6.0 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1]])
BLOB = np.arange(240) % 6
X = CENTRES[BLOB] + np.random.default_rng(0).normal(size=(240, 3))
TRUTH = BLOB % 2


def first(count):
    return np.where(np.arange(240) < count, TRUTH, -1)


@pytest.fixture(scope="module")
def fits():
    target = np.where(first(8) >= 0, X[:, 0], np.nan)
    return {
        "point": ssl_ppl.fit("graph-prior", X, first(8)),
        "draws": ssl_ppl.fit("logistic", X, first(8), method="laplace", num_samples=32),
        "mixture": ssl_ppl.fit("joint-mixture", X, first(8)),
        "ensemble": ssl_ppl.fit("auto", X, first(8)),
        "regression": ssl_ppl.fit("logistic", X, target, task="regression"),
    }


@pytest.mark.parametrize("kind", ["point", "draws", "mixture", "ensemble", "regression"])
def test_labelled_rows_are_known_by_content_and_none_repeats(fits, kind, tmp_path):
    fits[kind].save(tmp_path / "fit")
    loaded = ssl_ppl.load(tmp_path / "fit")
    source = np.random.default_rng(1).permutation(480) % 240
    for strategy in STRATEGIES:
        chosen = source[suggest(loaded, X[source], 232, strategy=strategy)]
        assert sorted(chosen) == list(range(8, 240))
        np.testing.assert_array_equal(chosen[:5], suggest(fits[kind], X, 5, strategy=strategy))
    assert len(suggest(loaded, X[8:], 232)) == 232
    with pytest.raises(ValueError, match="only 232 distinct rows without a label"):
        suggest(loaded, X, 233)


def test_a_labelled_row_is_known_despite_rounding(fits):
    assert suggest(fits["draws"], X.astype(np.float32), 232).min() == 8


def test_labelled_rows_are_known_to_a_model_that_leaves_each_out_of_its_own_features():
    fitted = ssl_ppl.fit("mixture-metric", X, first(8))
    assert suggest(fitted, X, 232, strategy="random").min() == 8
    assert suggest(fitted, X[::-1], 232, strategy="random").max() == 231


@pytest.mark.parametrize("strategy", CAREFUL)
def test_a_batch_favours_no_outliers_and_no_near_copies(fits, strategy):
    rng = np.random.default_rng(2)
    outliers = np.array([3, 0, 0]) + [0, 60, 60] * rng.normal(size=(6, 3))
    copies = np.array([3, 0, 0]) + 1e-4 * rng.normal(size=(10, 3))
    table = np.vstack([X[:224], outliers, copies])
    for fitted in (None, fits["draws"], fits["ensemble"], fits["regression"]):
        chosen = suggest(fitted, table, 8, strategy=strategy)
        assert not np.isin(chosen, range(224, 230)).any() and (chosen >= 230).sum() <= 1
    assert (suggest(fits["draws"], table, 8, strategy="margin") >= 224).sum() > 2


def test_the_first_rows_cover_the_clusters_whatever_repeats_or_strays():
    chosen = suggest(None, X, 6)
    assert sorted(BLOB[chosen]) == list(range(6))
    crowded = np.vstack([X, np.repeat(X[:1], 1000, 0)])
    np.testing.assert_array_equal(suggest(None, crowded, 6), chosen)
    assert sorted(BLOB[suggest(None, np.vstack([X, [1e9, 0, 0]]), 6)]) == list(range(6))
    assert sorted(BLOB[suggest(None, X, 3, labeled=chosen[:3])]) == sorted(BLOB[chosen[3:]])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_tiny_sparse_and_incomplete_tables(size):
    holes = np.where(np.eye(size, 3), np.nan, X[:size])
    for table in (X[:size], sparse.csr_array(X[:size]), holes, X[:size, :1]):
        assert sorted(suggest(None, table, size)) == list(range(size))


def test_a_given_graph_replaces_the_cells():
    rng = np.random.default_rng(0)
    links = sparse.csr_array((BLOB[:, None] == BLOB) * rng.uniform(size=(240, 240)))
    chosen = suggest(None, np.zeros((240, 1)), 6, extras={"graph": links})
    assert sorted(BLOB[chosen]) == list(range(6))


def test_variance_reduction_equals_refitting_a_gaussian_process():
    rng = np.random.default_rng(0)
    features, weight = rng.normal(size=(12, 4)), rng.uniform(size=12)
    K = features @ features.T

    def total(rows):
        among = K[np.ix_(rows, rows)] + NOISE * np.eye(len(rows))
        return weight @ np.diag(K - K[:, rows] @ np.linalg.solve(among, K[rows]))

    reduction = VarianceReduction(features, weight)
    for row in (3, 7):
        reduction.observe(row)
    np.testing.assert_allclose(
        reduction.gain, [total([3, 7]) - total([3, 7, row]) for row in range(12)]
    )


def test_disagreement_and_margin_follow_from_the_draws(fits):
    fitted = fits["draws"]
    candidates = Shortlist.of(fitted, fitted._read(X), None, 1, 0)
    found = opinions.disagreement(candidates, GraphProcess.of(candidates))
    p = np.exp(fitted.log_likelihood(X, np.ones(240, int))[0])
    votes = (p > 0.5).mean(0)

    def entropy(p):
        return entr(p) + entr(1 - p)

    rows = candidates.positions
    np.testing.assert_allclose(found.votes, entropy(votes)[rows], atol=1e-9)
    gain = entropy(p.mean(0)) - entropy(p).mean(0)
    np.testing.assert_allclose(found.information, gain[rows], atol=1e-7)
    closest = 8 + np.argsort(np.abs(p.mean(0) - 0.5)[8:])[:5]
    np.testing.assert_array_equal(suggest(fitted, X, 5, strategy="margin"), closest)


def test_chosen_labels_beat_twice_as_many_random_ones():
    digits, truth = (part[:900] for part in load_digits(return_X_y=True))
    clf = ssl_ppl.SemiSupervisedClassifier("graph-prior", classes=range(10))

    def error(rows):
        clf.fit(digits, np.where(np.isin(np.arange(900), rows), truth, -1))
        return np.mean(clf.transduction_ != truth)

    asked = clf.suggest(digits, 10)
    for _ in range(2):
        error(asked)
        asked = np.append(asked, clf.suggest(digits, 10))
    at_random = [error(np.random.default_rng(seed).permutation(900)[:60]) for seed in range(4)]
    assert error(asked) < np.mean(at_random)


def test_an_estimator_suggests_from_a_frame_before_and_after_fitting():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array([*"abcdef"])[BLOB]})
    clf = ssl_ppl.SemiSupervisedClassifier("logistic")
    y, rows = np.full(240, -1), clf.suggest(frame, 6)
    assert sorted(BLOB[rows]) == list(range(6))
    y[rows] = TRUTH[rows]
    more = suggest(clf.fit(frame, y), frame[["kind", "size"]], 234)
    assert sorted([*rows, *more]) == list(range(240))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"k": 2.5}, "whole number"),
        ({"strategy": "best"}, "strategy must be one of"),
        ({"labeled": first(8)}, "such as y >= 0"),
        ({"labeled": [True, False]}, "each of the 240 rows"),
        ({"posterior": "auto"}, "needs a Posterior"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        suggest(**{"posterior": None, "X": X, **options})


@pytest.fixture
def graphs_built(monkeypatch):
    calls, build = [], graphs.Neighbours.spectrum
    monkeypatch.setattr(graphs.Neighbours, "spectrum", lambda *a: calls.append(1) or build(*a))
    recent.forget()
    return calls


def test_a_refit_reuses_the_pool_and_gives_what_a_fresh_fit_gives(graphs_built):
    twins = np.vstack([X[:120], X[:120]])  # A new label splits a pair of equal rows.
    ssl_ppl.fit("auto", twins, first(8))
    built = len(graphs_built)
    again = ssl_ppl.fit("auto", twins.copy(), first(12))
    assert len(graphs_built) == built > 0
    recent.forget()
    fresh = ssl_ppl.fit("auto", twins, first(12))
    assert len(graphs_built) == 2 * built
    np.testing.assert_array_equal(again.predict_proba(X), fresh.predict_proba(X))


def test_the_pool_is_the_same_whatever_is_labelled():
    rows = np.random.default_rng(0).normal(size=(12_000, 2))
    for table in (rows, np.vstack([rows, rows[:5]]), rows[:50], np.vstack([rows[:50]] * 2)):
        labels = (np.where(np.arange(len(table)) < n, 0, -1) for n in (2, 9))
        a, b = (merge_duplicates(Dataset.from_arrays(table, y))[0].pool for y in labels)
        np.testing.assert_array_equal(a.X, b.X)
        np.testing.assert_array_equal(a.weight, b.weight)


def test_changed_cells_weights_or_extras_are_studied_afresh():
    table, weight, extra = X.copy(), np.ones(240), np.zeros(240)

    def study():
        rows = Dataset.from_arrays(table, first(8), sample_weight=weight, extras={"z": extra})
        return rows.studied("a test", lambda pool: object())

    seen = [study()]
    assert study() is seen[0]
    for array in (table, weight, extra):
        array[-1] += 1
        assert study() not in seen
        seen.append(study())


def test_what_is_kept_is_bounded_and_does_not_hold_the_table(monkeypatch):
    table = X + 1
    for model in ("graph-prior", "cluster-kernel", models.CoTraining([[0], [1, 2]])):
        resolve(model).prepare(Dataset.from_arrays(table, first(8)))
    suggest(None, table, 2)
    reference = weakref.ref(table)
    del table
    gc.collect()
    assert reference() is None

    monkeypatch.setattr(recent, "MOST_BYTES", 2000)
    kept = [weakref.ref(recent.recall(("a test", i), lambda: np.zeros(100))) for i in range(3)]
    assert [one() is not None for one in kept] == [False, True, True]


def test_fifty_refits_compile_nothing_and_hold_no_more_memory(fits, compilations):
    clf, y = ssl_ppl.SemiSupervisedClassifier(), first(8)

    def label_more(count):
        for _ in range(count):
            rows = clf.fit(X, y).suggest(X, 2)
            y[rows] = TRUTH[rows]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    for member in clf.fit(X, y).posterior_.members.values():  # Any of them may gain weight.
        member.predict(X)
    label_more(1)
    compilations()
    label_more(40)
    tracemalloc.start()
    try:
        before, after = label_more(2), label_more(8)
    finally:
        tracemalloc.stop()
    assert compilations() == 0 and (y >= 0).sum() == 110
    assert after - before < 400_000
