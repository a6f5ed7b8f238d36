"""The classifiers whose views, or model classes, must agree on the pool."""

import jax
import numpy as np
import pytest
from cases import blobs, error
from numpyro.infer.util import log_density
from scipy import sparse, special, stats

import ssl_ppl
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models import Logistic
from ssl_ppl.models.parts.classifiers.pool_gp import PoolGP
from ssl_ppl.models.views.co_boost import CoBoost, Stumps
from ssl_ppl.models.views.co_learning import CoLearning
from ssl_ppl.models.views.imax import Imax

pytestmark = pytest.mark.filterwarnings("error::ssl_ppl.ConvergenceWarning")

HALVES = [slice(0, 10), slice(10, 20)]


def stereograms(rows, seed):
    """Two windows of five pixels on a pair of rows, one of which is shifted left or right."""
    shift = np.arange(rows) % 2
    top = np.random.default_rng(seed).integers(2, size=(rows, 14))
    bottom = np.where(shift[:, None], np.roll(top, 1, 1), np.roll(top, -1, 1))
    return np.hstack([top[:, :5], bottom[:, :5], top[:, 7:12], bottom[:, 7:12]]), shift


def faint_columns():
    """Twenty columns that each say little of the class, and four labels."""
    truth = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 20)) + 0.55 * (2 * truth[:, None] - 1)
    return X, np.where(np.arange(400) < 4, truth, -1), truth


class TestLogDensities:
    """Two classes, with 3 and 2 labels, and 11 unlabelled rows."""

    X, _, truth = blobs(16, classes=2, gap=1.0)
    y = np.where(np.arange(16) < 5, truth, -1)
    b = np.array([0.6, 0.3])

    def density(self, model, values):
        with jax.enable_x64(True):
            data = ssl_ppl.Data.from_arrays(self.X, self.y)
            return float(log_density(model, (data,), {}, values)[0])

    def with_latent_labels(self, p, mass):
        balance = stats.norm.logpdf(self.b, [4 / 7, 3 / 7], (100 * mass + 0.01) ** -0.5).sum()
        labels = np.log(p[np.arange(5), self.y[:5]]).sum()
        return balance + labels + mass * np.log(p[5:].sum(1)).mean()

    def test_co_boost(self):
        z = np.random.default_rng(0).normal(size=(2, 2))
        w = np.sign(z) * np.sqrt((z**2 / 2 + 0.01) ** 2 - 1e-4)
        above_median = np.median(self.X, 0) < self.X
        vote = 2 * ((above_median - 0.5) * (w[:, 1] - w[:, 0]) + self.b[1] - self.b[0])
        loss = np.column_stack([np.exp(vote).sum(1), np.exp(-vote).sum(1)])
        expected = stats.norm.logpdf(z).sum() + self.with_latent_labels(np.exp(-loss), 25)
        model = CoBoost([[0], [1]], num_rules=1)
        found = self.density(model, {"coefficients": z, "intercept": self.b})
        assert found == pytest.approx(expected)

    def test_co_learning(self):
        z = np.random.default_rng(0).normal(size=(2, 2, 2))
        parts = Logistic(strength=2.0, scaling="none"), Logistic(strength=3.0)
        p = 1
        for part, Z, w in zip(parts, (self.X, self.X / self.X.std(0)), z, strict=True):
            features = (Z - Z.mean(0)) / np.sqrt(Z[:5].var(0).sum())
            p = p * special.softmax(part.strength * features @ w + 4 * self.b, 1)
        values = {"part0.coefficients": z[0], "part1.coefficients": z[1], "intercept": self.b}
        expected = stats.norm.logpdf(z).sum() + self.with_latent_labels(p, 10)
        assert self.density(CoLearning(parts), values) == pytest.approx(expected)

    @pytest.mark.parametrize("criterion", ["information", "disagreement"])
    def test_imax(self, criterion):
        rng = np.random.default_rng(0)
        hidden, bias, output = (rng.normal(size=s) for s in [(2, 3), (2, 3), (2, 3, 2)])
        table, Z = np.array([[0.9, 0.1], [0.3, 0.7]]), stats.zscore(self.X)
        first, second = (
            special.softmax(np.tanh(2 * Z[:, [v]] * hidden[v] + bias[v]) @ output[v], 1)
            for v in range(2)
        )
        joint = first.T @ second / 16
        chance = np.outer(first.mean(0), second.mean(0))
        coherence = {
            "information": np.sum(joint * np.log(joint / chance)),
            "disagreement": np.trace(joint - chance),
        }[criterion]
        belief = first * (second @ (joint / chance).T)
        p = belief / belief.sum(1, keepdims=True) @ table
        values = {"hidden": hidden, "bias": bias, "output": output}
        priors = sum(stats.norm.logpdf(x).sum() for x in values.values())
        expected = priors + 16 * coherence + np.log(p[np.arange(5), self.y[:5]]).sum()
        model = Imax([[0], [1]], criterion, num_hidden=3, strength=2.0, table=table)
        assert self.density(model, values) == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["information", "disagreement"])
def test_imax_finds_the_shift_in_stereograms_without_labels(criterion):
    (X, _), new = stereograms(2000, 0), stereograms(500, 1)
    fitted = ssl_ppl.fit(Imax(HALVES, criterion), X, None, classes=[0, 1])
    assert not 0.05 < error(fitted, *new) < 0.95


@pytest.mark.parametrize("flip", [0, 1])
def test_labels_say_which_of_imaxs_groups_is_which_class(flip):
    (X, shift), (new, truth) = stereograms(2000, 0), stereograms(500, 1)
    fitted = ssl_ppl.fit(Imax(HALVES), X, np.where(np.arange(2000) < 6, shift ^ flip, -1))
    assert error(fitted, new, truth ^ flip) < 0.05


def test_co_boost_lowers_its_loss_and_beats_the_labels_alone():
    X, y, truth = faint_columns()
    both, alone = (ssl_ppl.fit(CoBoost(HALVES, pool_weight=w), X, y) for w in (5.0, 0.0))
    assert both.history[-1] > both.history[0] and np.diff(both.history).min() >= 0
    assert error(both, X, truth) < min(0.04, error(alone, X, truth) / 2)


def test_the_rules_on_rare_words_ask_whether_they_are_present():
    counts = np.random.default_rng(0).poisson(0.08, (300, 20))
    dataset = Dataset.from_arrays(sparse.csr_array(counts))
    rules = Stumps.of(dataset, 20)
    np.testing.assert_array_equal(rules(dataset)[:, np.argsort(rules.columns)], counts > 0)


def test_co_learning_beats_both_of_its_parts_without_a_feature_split():
    X, y, truth = faint_columns()
    alone = min(error(ssl_ppl.fit(part, X, y), X, truth) for part in (Logistic(), PoolGP()))
    assert error(ssl_ppl.fit(CoLearning(), X, y), X, truth) < alone / 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Imax(), "needs two or more views"),
        (CoBoost([[0]]), "needs two or more views"),
        (CoBoost([[0], [99]]), "does not select"),
        (CoBoost(HALVES, num_rules=0), "num_rules must be"),
        (Imax(HALVES, "entropy"), "criterion must be"),
        (CoLearning([Logistic()]), "two or more feature models"),
    ],
)
def test_bad_fields_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ssl_ppl.fit(model, *faint_columns()[:2])
