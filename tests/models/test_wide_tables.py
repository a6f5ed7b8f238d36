"""The mixtures' defaults on tables of many columns."""

import numpy as np
import pytest
from cases import blanked, error
from sklearn.datasets import load_digits

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.densities.mixed_columns import subspace_of
from ssl_ppl.storage.codec import Reader, Writer
from ssl_ppl.storage.migrations.zoo.mixtures import to_version_5

DIGITS, TRUTH = (part[:1000] for part in load_digits(return_X_y=True))
LABELS = np.where(np.arange(1000) % 12 == 0, TRUTH, -1)


def state_of(model, X, y=LABELS):
    return model.prepare(Dataset.from_arrays(X, y))


def test_few_rows_of_many_related_columns_are_labelled_and_saved(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    X = (rng.normal(size=(300, 2)) + 3 * truth[:, None]) @ rng.normal(size=(2, 60))
    X += rng.normal(size=X.shape)
    fitted = ssl_ppl.fit("joint-mixture", X, np.where(np.arange(300) < 20, truth, -1))
    assert error(fitted, X, truth) < 0.15
    fitted.save(tmp_path / "fit")
    opened = ssl_ppl.load(tmp_path / "fit")
    np.testing.assert_array_equal(opened.predict_proba(X), fitted.predict_proba(X))


def test_scores_turn_back_into_rows_like_the_tables():
    dataset = Dataset.from_arrays(DIGITS, LABELS)
    subspace = models.Subspace().prepare(dataset)
    again = subspace.decode(subspace.encode(dataset).X)
    np.testing.assert_allclose(again.mean(0), DIGITS.mean(0), atol=0.5)
    assert again.var(0).sum() == pytest.approx(DIGITS.var(0).sum(), rel=0.15)


def test_only_wide_and_fairly_complete_columns_that_go_together_get_a_subspace():
    noise = np.random.default_rng(0).normal(size=DIGITS.shape)
    assert subspace_of(state_of(models.JointMixture(), DIGITS))
    assert not subspace_of(state_of(models.JointMixture(covariance="diag"), DIGITS))
    for X in DIGITS[:, :48], noise, blanked(DIGITS):
        assert not subspace_of(state_of(models.JointMixture(), X))


def test_a_telling_column_gets_an_axis_unless_it_is_mostly_one_value():
    rng = np.random.default_rng(0)
    X = 0.3 * rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(1000, 60))
    side = np.arange(1000) % 2
    X[:, 0] = 3 * side + rng.normal(size=1000)
    X[:, 1] = side * (np.arange(1000) < 60) * rng.uniform(1, 2, 1000)
    y = np.where(np.arange(1000) < 60, side, -1)
    axes = subspace_of(state_of(models.JointMixture(), X, y)).projection.axes
    assert axes[0] @ axes[0] == pytest.approx(1) and axes[1] @ axes[1] < 0.7


def test_many_columns_of_a_few_grades_are_measurements_unless_a_component_could_shrink():
    grades = np.round(DIGITS / 3)
    unrelated = np.random.default_rng(0).integers(6, size=DIGITS.shape)
    for model in models.JointMixture(), models.FactorMixture():
        assert len(state_of(model, grades).real) > 48
    assert state_of(models.FactorMixture(noise="diag"), grades).real == ()
    assert state_of(models.JointMixture(), unrelated).real == ()


def test_columns_that_are_mostly_zero_do_not_give_one_factor_analyser_the_pool():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    rare = (rng.random((300, 150)) < 0.05 * rng.exponential(size=(300, 1))) * rng.random((300, 150))
    X = np.hstack([rng.normal(size=(300, 12)) + 2 * np.eye(3)[truth].repeat(4, 1), rare])
    y = np.where(np.arange(300) < 24, truth, -1)
    assert error(ssl_ppl.fit(models.FactorMixture(rank=1), X, y), X, truth) < 0.1


def test_a_subspace_is_refused_in_a_product():
    with pytest.raises(ValueError, match="cannot be part of a Product"):
        state_of(models.JointMixture(family=models.Product([(slice(64), "subspace")])), DIGITS)


def test_a_factor_analyser_that_was_saved_by_name_keeps_its_own_noise():
    def holders(family):
        product = models.Product([([0], "poisson"), ([1, 2], family)])
        return [models.JointMixture(family=product), models.SeparatorMixture(family=family)]

    writer = Writer()
    manifest = {"fit": writer.node(holders("factor-analyser")), "objects": writer.objects}
    to_version_5(manifest, [])
    opened = Reader(manifest["objects"], [], {}).value(manifest["fit"])
    assert opened == holders(models.FactorAnalyser(noise="diag"))
