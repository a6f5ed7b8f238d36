"""What the entries' formulas share: a tiny table, and slow pieces of their sums.

A formula draws each parameter from its prior with SciPy, and returns the log of all other terms.
It uses none of the library's maths. Where features are determined only up to their signs or a
rotation, it takes the library's once they match its own. What a random search found (a mixture of
the inputs, or warps) is taken as given, and its claim shows that it is any good.
"""

import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from ssl_ppl.core.rows.dataset import Dataset

ROW, RNG = np.arange(30), np.random.default_rng(0)
y = np.where(ROW % 4 == 1, ROW % 3, -1)
X = (RNG.normal(size=(30, 4)) + np.eye(3, 4)[ROW % 3]) * [1, 2, 0.5, 3] + [0, 5, -2, 1]
WORDS = RNG.poisson(0.06, (30, 100)) + np.eye(3, 100, dtype=int)[ROW % 3]
KNOWN = y >= 0
COUNTS, NUM_LABELS, POOL_SIZE = np.bincount(y[KNOWN]), KNOWN.sum(), (~KNOWN).sum()
SHARES = (COUNTS + 1) / (NUM_LABELS + 3)

STANDARD = stats.zscore(X)
UNCHANGED = (X - X.mean(0)) / X.std(0).max()
CAPPED_UNITS = np.maximum(X.std(0), np.sort(X.std(0))[2])
CAPPED = (X - X.mean(0)) / CAPPED_UNITS

CASES = []


def formula(name, table=X, extras=None, **fields):
    """Declare that a function is the formula of the entry `name` with these fields."""

    def declare(function):
        label = "-".join([name, *(x if isinstance(x, str) else key for key, x in fields.items())])
        CASES.append(pytest.param(name, fields, table, extras, function, id=label))
        return function

    return declare


class Draw:
    """Draws parameters from SciPy's distributions, and adds up their log priors."""

    def __init__(self):
        self.rng, self.values, self.log_prior = np.random.default_rng(1), {}, 0.0

    def __call__(self, name, prior, *shape):
        self.values[name] = value = np.asarray(prior.rvs(shape, random_state=self.rng))
        self.log_prior += prior.logpdf(value).sum()
        return value

    def normal(self, name, *shape):
        return self(name, stats.norm(), *shape)

    def log_normal(self, name, median, spread, *shape):
        return self(name, stats.lognorm(spread, scale=median), *shape)

    def each(self, name, priors):
        """One vector or matrix from each of the priors."""
        values = [np.squeeze(prior.rvs(random_state=self.rng)) for prior in priors]
        self.log_prior += sum(p.logpdf(x) for p, x in zip(priors, values, strict=True))
        self.values[name] = np.array(values)
        return self.values[name]

    def shares(self, name, concentration):
        """Dirichlet shares along the last axis."""
        rows = np.reshape(concentration, (-1, np.shape(concentration)[-1]))
        values = self.each(name, [stats.dirichlet(row) for row in rows])
        self.values[name] = values.reshape(np.shape(concentration))
        return self.values[name]


def features_of(data):
    return np.asarray(data.X, float)[:30]


def learned(model):
    return model.prepare(Dataset.from_arrays(X, y))


def signed_like(theirs, ours, atol=1e-8):
    """The library's columns, which must be ours up to the sign of each."""
    np.testing.assert_allclose(theirs, ours * np.sign(np.sum(ours * theirs, 0)), atol=atol)
    return np.asarray(theirs, float)


def with_kernel(theirs, kernel, atol):
    """The library's features, whose inner products must be the kernel."""
    np.testing.assert_allclose(theirs @ theirs.T, kernel, atol=atol)
    return theirs


def of_radius_one(Z, rows=KNOWN):
    """Centred on these rows, and with a total variance of one there."""
    return (Z - Z[rows].mean(0)) / np.sqrt(Z[rows].var(0).sum())


def principal_scores(Z):
    left, lengths, _ = np.linalg.svd(Z, full_matrices=False)
    return left * lengths


def rbf(A, B, length_scale=1.0):
    return np.exp(-cdist(A, B, "sqeuclidean") / (2 * length_scale**2))


def of_labels(terms):
    """The sum over the labelled rows of `terms[row, its class]`."""
    return terms[KNOWN, y[KNOWN]].sum()


LINEAR = of_radius_one(STANDARD)
WITH_ONES = np.column_stack([LINEAR, np.ones(30)])


def joint_likelihood(log_joint, unlabeled_weight=1.0):
    """Eq. 4 of Seeger (2002), from `log p(x, t)` as `[row, class]`."""
    return of_labels(log_joint) + unlabeled_weight * logsumexp(log_joint[~KNOWN], 1).sum()


def normal_densities(table, locs, covariances):
    """`log N(x | loc_k, covariance_k)` as `[row, k]`, over the cells that are present."""

    def density(x, loc, covariance):
        on = ~np.isnan(x)
        return stats.multivariate_normal.logpdf(x[on], loc[on], covariance[np.ix_(on, on)])

    pairs = list(zip(locs, covariances, strict=True))
    return np.array([[density(x, *pair) for pair in pairs] for x in table])


def gaussians(draw, count, covariance="diag", table=X, prefix=""):
    """Means and covariance matrices under the default priors."""
    mean, variance, d = np.nanmean(table, 0), np.nanvar(table, 0), table.shape[1]
    loc = draw(prefix + "loc", stats.norm(mean, 2.5 * variance**0.5), count, d)
    if covariance == "diag":  # The mode of an inverse gamma of shape 2 is a third of its scale.
        own = draw(prefix + "variance", stats.invgamma(2, scale=1.5 * variance), count, d)
    elif covariance == "spherical":
        own = draw(prefix + "variance", stats.invgamma(2, scale=1.5 * variance.mean()), count)
    else:
        prior = stats.invwishart(d + 2, np.diag(variance))  # Its mean is that matrix.
        if covariance == "tied":
            return loc, [draw("covariance", prior)] * count
        return loc, draw.each("covariance", [prior] * count)
    return loc, own.reshape(count, 1, -1) * np.eye(d)


def documents(draw, name, length, pseudo_counts, unlabeled_weight=1.0):
    """`log p(document | t)` as `[row, class]`, for tf-idf weights that sum to `length`."""
    idf = 1 + np.log(31 / (1 + (WORDS > 0).sum(0)))
    terms = np.log1p(WORDS) * np.sqrt(idf)
    terms *= length / terms.sum(1, keepdims=True)
    usage = np.where(KNOWN, 1, unlabeled_weight) @ terms
    probs = draw.shares(name, 1 + np.outer(pseudo_counts, usage / usage.mean() + 0.1))
    orderings = special.gammaln(length + 1) - special.gammaln(terms + 1).sum(1, keepdims=True)
    return orderings + terms @ np.log(probs.T)


def softmax_regression(draw, scaled_features):
    w = draw.normal("coefficients", scaled_features.shape[1] + 1, 3)
    return of_labels(special.log_softmax(scaled_features @ w[:-1] + w[-1], 1))


def experts(draw, Z, centres, width=1.0):
    """`p(t | x, k)` as `[row, k, class]`."""
    shared, own = draw.normal("shared", 4, 3), draw.normal("own", 4, len(centres), 3)
    bias = draw.normal("bias", len(centres), 3)
    logits = [
        5 * Z @ shared + 3 * (Z - centre) / width @ own[:, k] + 2 * bias[k]
        for k, centre in enumerate(centres)
    ]
    return softmax(np.stack(logits, 1), 2)


def balanced_intercept(draw, rows):
    return draw("intercept", stats.norm(SHARES, (100 * rows + 0.01) ** -0.5), 3)


def sparse_weights(z):
    """The weights whose rounded 1-norm, `sqrt(w^2 + 0.01^2) - 0.01`, is `z^2 / 2`."""
    return np.sign(z) * np.sqrt((z**2 / 2 + 0.01) ** 2 - 0.01**2)


def margins(f, softness=1.0):
    others = [softness * logsumexp(np.delete(f, t, 1) / softness, 1) for t in range(3)]
    return f - np.column_stack(others)


def with_latent_labels(loss, rows, softness=1.0):
    """The pool counts as so many `rows`, each at the soft minimum of its loss over the classes."""
    return rows * softness * logsumexp(-loss[~KNOWN] / softness, 1).mean() - of_labels(loss)


def pool_kernel_features(found):
    Z = of_radius_one(CAPPED, ROW)
    return with_kernel(found, rbf(Z, Z), atol=1e-3)
