"""Every entry's log density equals a slow sum that is written from its formula.

A formula draws each parameter from its prior with SciPy, and returns the log of all other terms.
It uses none of the library's maths. Where features are determined only up to their signs or a
rotation, it takes the library's once they match its own. What a random search found (a mixture of
the inputs, or warps) is taken as given, and `test_assumptions.py` shows that it is any good.
"""

from functools import reduce
from itertools import combinations, permutations

import jax
import numpy as np
import pytest
from cases import blanked
from numpyro.infer.util import log_density
from scipy import linalg, special, stats
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

import ssl_ppl
from ssl_ppl import models
from ssl_ppl.core.rows.dataset import Dataset

# Three classes with unequal numbers of labels, in columns of unequal units.
ROW, _rng = np.arange(30), np.random.default_rng(0)
y = np.where(ROW % 4 == 1, ROW % 3, -1)
X = (_rng.normal(size=(30, 4)) + np.eye(3, 4)[ROW % 3]) * [1, 2, 0.5, 3] + [0, 5, -2, 1]
WORDS = _rng.poisson(0.06, (30, 100)) + np.eye(3, 100, dtype=int)[ROW % 3]
KNOWN = y >= 0
COUNTS, NUM_LABELS, POOL_SIZE = np.bincount(y[KNOWN]), KNOWN.sum(), (~KNOWN).sum()
SHARES = (COUNTS + 1) / (NUM_LABELS + 3)
VIEWS = [[0, 1], [2, 3]]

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


# --- Mixtures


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


@formula("joint-mixture")
@formula("joint-mixture", covariance="spherical", unlabeled_weight=0.3)
@formula("joint-mixture", covariance="tied")
@formula("joint-mixture", covariance="full")
def joint_mixture(draw, model, data):
    weights = draw.shares("weights", [2, 2, 2])
    densities = normal_densities(X, *gaussians(draw, 3, model.covariance or "diag"))
    return joint_likelihood(np.log(weights) + densities, model.unlabeled_weight)


TALLIES, FLAGS, CODES = _rng.poisson(2, (30, 4)), _rng.random((30, 1)) < 0.3, ROW // 7 % 3
_GROUPS = [([0], "student-t"), ([1, 2, 3], "multinomial"), ([4], "poisson"), ([5], "bernoulli")]
_PRODUCT = models.Product([*_GROUPS, ([6], "categorical")])


@formula("joint-mixture", np.column_stack([X[:, 0], TALLIES, FLAGS, CODES]), family=_PRODUCT)
def product_of_the_other_families(draw, model, data):
    loc, variance = gaussians(draw, 3, table=X[:, :1], prefix="group0.")
    log_joint = stats.t.logpdf(X[:, :1], 4, loc.T, variance.ravel() ** 0.5)
    probs, counts = draw.shares("group1.probs", np.full((3, 3), 2)), TALLIES[:, None, :3]
    log_joint += stats.multinomial.logpmf(counts, counts.sum(2), probs)
    rate = draw("group2.rate", stats.gamma(1.5, scale=2 * TALLIES[:, 3].mean()), 3, 1)
    log_joint += stats.poisson.logpmf(TALLIES[:, 3:], rate.T)
    probs = draw("group3.probs", stats.beta(1 + 2 * FLAGS.mean(), 3 - 2 * FLAGS.mean()), 3, 1)
    log_joint += stats.bernoulli.logpmf(FLAGS, probs.T)
    log_joint += np.log(draw.shares("group4.probs", np.full((3, 1, 3), 1 + 2 / 3))[:, 0, CODES].T)
    return joint_likelihood(log_joint + np.log(draw.shares("weights", [2, 2, 2])))


@formula("separator-mixture")
@formula("separator-mixture", centers_per_class=2)
def separator_mixture(draw, model, data):
    """Eq. 12."""
    if model.centers_per_class:
        table = np.eye(3)[[0, 0, 1, 1, 2, 2]]
    else:
        table = draw.shares("table", np.full((9, 3), 1 + 0.2 / 3))
    weights = draw.shares("weights", [2] * len(table))
    densities = np.exp(normal_densities(X, *gaussians(draw, len(table))))
    return joint_likelihood(np.log(weights * densities @ table))


def documents(draw, name, length, pseudo_counts, unlabeled_weight=1.0):
    """`log p(document | t)` as `[row, class]`, for tf-idf weights that sum to `length`."""
    idf = 1 + np.log(31 / (1 + (WORDS > 0).sum(0)))
    terms = np.log1p(WORDS) * np.sqrt(idf)
    terms *= length / terms.sum(1, keepdims=True)
    usage = np.where(KNOWN, 1, unlabeled_weight) @ terms
    probs = draw.shares(name, 1 + np.outer(pseudo_counts, usage / usage.mean() + 0.1))
    orderings = special.gammaln(length + 1) - special.gammaln(terms + 1).sum(1, keepdims=True)
    return orderings + terms @ np.log(probs.T)


@formula("text-mixture", WORDS)
@formula("text-mixture", WORDS, unlabeled_weight=0.3)
def text_mixture(draw, model, data):
    weights = draw.shares("weights", [2 + model.unlabeled_weight * 30 / 6] * 3)
    densities = documents(draw, "probs", 10, [0.03] * 3, model.unlabeled_weight)
    return joint_likelihood(np.log(weights) + densities, model.unlabeled_weight)


@formula("co-em", np.hstack([WORDS, X]), views=[slice(100), slice(100, None)])
def co_em(draw, model, data):
    sizes = 30 * (COUNTS + 0.1) / (COUNTS + 0.1).sum()
    weights = draw.shares("weights", 2 + sizes / 2)
    words = documents(draw, "view0.probs", 5, 0.15 * sizes / sizes.mean())
    reals = normal_densities(X, *gaussians(draw, 3, prefix="view1."))
    return joint_likelihood(np.log(weights) + words + reals)


@formula("factor-mixture", rank=2, noise="spherical")
@formula("factor-mixture", blanked(X, 0.05), rank=2, noise="diag")
def factor_mixture(draw, model, data):
    table = features_of(data)
    scale, Z = np.nanstd(table, 0)[:, None], np.nan_to_num(stats.zscore(table, nan_policy="omit"))
    _, lengths, axes = np.linalg.svd(Z / 30**0.5)
    principal = signed_like(data.state[1], scale * axes[:2].T * lengths[:2], atol=1e-5)
    W = draw("loadings", stats.norm(0.3 * principal, scale / 2**0.5), 3, 4, 2)
    loc, noise = gaussians(draw, 3, model.noise, table)
    densities = normal_densities(table, loc, W @ W.mT + noise)
    return joint_likelihood(np.log(draw.shares("weights", [2, 2, 2])) + densities)


@formula("gtm-mixture", grid_size=4, maps_per_class=2)
@formula("gtm-mixture", grid_size=3, latent_dim=2)
def gtm_mixture(draw, model, data):
    side, count = np.linspace(0, 1, model.grid_size)[:, None], 3 * model.maps_per_class
    vectors, values, _ = np.linalg.svd(rbf(side, side, 0.15 * model.latent_dim))
    basis = reduce(np.kron, [vectors * np.sign(vectors[0]) * values**0.5] * model.latent_dim)
    maps, weights = draw.normal("maps", count, len(basis), 4), draw.shares("weights", [2] * count)
    variance = draw("variance", stats.invgamma(1, scale=CAPPED.var(0).mean() / 10), count)
    log_joint = np.full((30, 3), -np.inf)
    for m in range(count):
        nodes, t = X.mean(0) + X.std(0) * (basis @ maps[m]), m // model.maps_per_class
        each = stats.norm.logpdf(X[:, None], nodes, variance[m] ** 0.5 * CAPPED_UNITS).sum(2)
        log_map = logsumexp(each, 1, b=weights[m] / len(nodes))
        log_joint[:, t] = np.logaddexp(log_joint[:, t], log_map)
    return joint_likelihood(log_joint)


@formula("kernel-proportions")
def kernel_proportions(draw, model, data):
    squares = cdist(STANDARD, STANDARD[KNOWN], "sqeuclidean")
    width = np.sqrt(np.where(squares > 0, squares, np.inf).min(1).mean() / 4)
    windows = stats.norm.pdf(STANDARD[:, None], STANDARD, width).prod(2)
    densities = np.column_stack([windows[:, y == t].mean(1) for t in range(3)])
    return joint_likelihood(np.log(draw.shares("weights", [2, 2, 2]) * densities))


@formula("selected-labels")
def selected_labels(draw, model, data):
    rates = draw("label_rates", stats.beta(2, 1 + (POOL_SIZE + 1) / (NUM_LABELS + 1)), 3)
    chance = draw.shares("weights", [2, 2, 2]) * np.where(KNOWN[:, None], rates, 1 - rates)
    return joint_likelihood(np.log(chance) + normal_densities(X, *gaussians(draw, 3)))


# --- Softmax regression on features, with a prior that may depend on the pool


def softmax_regression(draw, scaled_features):
    w = draw.normal("coefficients", scaled_features.shape[1] + 1, 3)
    return of_labels(special.log_softmax(scaled_features @ w[:-1] + w[-1], 1))


def kernel_features(Z, length_scale, width):
    """A function's values at the labelled rows are `L w`, where `L L^T` is their kernel matrix."""
    root = np.linalg.cholesky(rbf(Z[KNOWN], Z[KNOWN], length_scale) + 1e-5 * np.eye(NUM_LABELS))
    features = rbf(Z, Z[KNOWN], length_scale) @ np.linalg.inv(root).T
    return np.pad(features, [(0, 0), (0, width - NUM_LABELS)])


@formula("logistic")
def logistic(draw, model, data):
    return softmax_regression(draw, draw.log_normal("strength", 5, 0.5) * LINEAR)


@formula("gp")
def gp(draw, model, data):
    features = kernel_features(LINEAR, draw.log_normal("length_scale", 1, 0.5), data.num_features)
    return softmax_regression(draw, draw.log_normal("strength", 10, 0.5) * features)


INPUTS = models.MixtureDensity(num_components=2, covariance="spherical")


def mode_of_inputs():
    inputs, _ = learned(models.InputDependent(INPUTS))
    return {name: np.asarray(draws[0], float) for name, draws in inputs.draws.items()}


def input_log_joint(weights, loc, variance):
    return np.log(weights) + stats.norm.logpdf(X[:, None], loc, variance[:, None] ** 0.5).sum(2)


@formula("input-dependent", input_model=INPUTS, inputs="plugin")
@formula("input-dependent", input_model=INPUTS, inputs="joint")
def input_dependent(draw, model, data):
    """Eq. 13, or its last two factors at the mode of the model of the inputs."""
    if is_joint := model.inputs == "joint":
        draw.shares("weights", [2, 2]), gaussians(draw, 2, "spherical")
    log_joint = input_log_joint(**(draw.values if is_joint else mode_of_inputs()))
    features = draw.log_normal("strength", 3, 1) * softmax(log_joint, 1)
    return is_joint * logsumexp(log_joint, 1).sum() + softmax_regression(draw, features)


@formula("fisher-kernel", input_model=INPUTS, form="linear")
@formula("fisher-kernel", input_model=INPUTS, form="exponential")
def fisher_kernel(draw, model, data):
    """Eq. 16, with scores by finite differences and the pool's own Fisher matrix."""

    def log_p(mu):
        parts = np.r_[mu[0], 1 - mu[0]], mu[1:9].reshape(2, 4), mu[9:]
        return logsumexp(input_log_joint(*parts), 1)

    mode = mode_of_inputs()
    mu = np.r_[mode["weights"][0], mode["loc"].ravel(), mode["variance"]]
    scores = np.column_stack([(log_p(mu + h) - log_p(mu - h)) / 2e-6 for h in 1e-6 * np.eye(11)])
    Z = of_radius_one(scores @ np.linalg.cholesky(np.linalg.inv(np.cov(scores.T))))
    if model.form == "linear":
        features = with_kernel(features_of(data), Z @ Z.T, atol=1e-3)
    else:
        features = kernel_features(Z, draw.log_normal("length_scale", 1, 0.5), data.num_features)
    return softmax_regression(draw, draw.log_normal("strength", 10, 0.7) * features)


@formula("cluster-kernel", X + 1000 * (ROW[:, None] < 10), sizes=(2, 3), restarts=2)
def cluster_kernel(draw, model, data):
    """Every mixture of two finds the two far clusters here. Mixtures of three may differ."""
    twos, threes = np.split(features_of(data), [4], 1)
    membership = of_radius_one(np.eye(2)[1 * (ROW < 10)], ROW)
    with_kernel(twos, membership @ membership.T, atol=1e-4)
    np.testing.assert_allclose(threes, of_radius_one(threes, ROW), atol=1e-4)
    strength = draw.log_normal("strength", 3 / 2**0.5, 1, 2)
    return softmax_regression(draw, np.hstack([strength[0] * twos, strength[1] * threes]))


@formula("graph-prior", num_neighbors=12, num_functions=5)
def graph_prior(draw, model, data):
    distance = cdist(CAPPED, CAPPED)
    radius = np.sort(distance, 1)[:, [11]]
    links = softmax(np.where(distance <= radius, -12 * (distance / radius) ** 2, -np.inf), 1)
    ties = links.T @ ((np.median(radius) / radius) ** 2 * links) * (1 - np.eye(30))
    values, functions = linalg.eigh(np.diag(ties.sum(1)) - ties, np.diag(ties.sum(1)))
    features = signed_like(features_of(data), stats.zscore(links @ functions[:, 1:6]), atol=5e-3)
    np.testing.assert_allclose(data.state, values[1:6], atol=1e-5)
    strength = draw.log_normal("strength", 10, 1)
    variance = (np.asarray(data.state) + draw.log_normal("offset", 5e-5, 2)) ** -2
    return softmax_regression(draw, strength * np.sqrt(variance / variance.sum()) * features)


@formula("co-training", views=VIEWS)
def co_training(draw, model, data):
    views = [principal_scores(STANDARD[:, view]) for view in VIEWS]
    scores = signed_like(features_of(data), np.hstack(views))
    within = np.diag(np.concatenate([v.var(0) + 0.1 * v.var(0).max() for v in views]))
    between = np.cov(scores.T, ddof=0) * np.kron(1 - np.eye(2), np.ones((2, 2)))
    correlation, directions = (found[..., [3, 2]] for found in linalg.eigh(between, within))
    shared = scores @ signed_like(data.state.directions, directions)
    shared *= correlation ** (draw.log_normal("decay", 4, 0.7) / 2)
    agreement = draw.log_normal("agreement", 1, 0.15)
    features = np.hstack([of_radius_one(scores, ROW), agreement * of_radius_one(shared, ROW)])
    strength = draw.log_normal("strength", 10, 1)
    return softmax_regression(draw, strength * of_radius_one(features, ROW))


@formula("adaptive-regularization", degree=2, criterion="multiplicative")
@formula("adaptive-regularization", degree=2, criterion="additive")
def adaptive_regularization(draw, model, data):
    scores = principal_scores(STANDARD)
    z, size = scores / np.abs(scores).max(0), scores.std(0) / np.sqrt(scores.var(0).sum())
    legendre = np.hstack([size * 3**0.5 * z, size * 5**0.5 * (3 * z**2 - 1) / 2])
    found = signed_like(np.asarray(data.X)[data.y >= 0], legendre[KNOWN])  # It keeps no pool.
    terms = 10 * legendre * np.sign(np.sum(found * legendre[KNOWN], 0))
    labels, w = softmax_regression(draw, terms), draw.values["coefficients"]
    squares = ((terms @ w[:-1] + w[-1]) ** 2).sum(1)
    d, d_l = np.sqrt(squares.mean()), np.sqrt(squares[KNOWN].mean())
    gap = np.log(d / d_l) if model.criterion == "multiplicative" else d - d_l
    return labels - NUM_LABELS * np.hypot(gap, 0.03)


READING = np.where(ROW % 5 == 0, np.nan, STANDARD[:, 1] + _rng.normal(size=30))


@formula("response-coaching", extras={"coach": READING})
def response_coaching(draw, model, data):
    seen = ~np.isnan(READING)
    A, z = STANDARD[seen] - STANDARD[seen].mean(0), stats.zscore(READING[seen])

    def log_evidence(ridge):
        """With the intercept integrated out, and the variance of the noise at its best."""
        covariance = np.eye(len(z)) + A @ A.T / ridge
        misfit = z @ np.linalg.solve(covariance, z)
        return -((len(z) - 1) * np.log(misfit) + np.linalg.slogdet(covariance)[1]) / 2

    ridge = max(A.var(0).sum() / np.geomspace(1e-2, 1e4, 37), key=log_evidence)
    predicted = STANDARD @ np.linalg.solve(A.T @ A + ridge * np.eye(4), A.T @ z)
    coaching, strength = draw.log_normal("coaching", 2, 1.5), draw.log_normal("strength", 3, 1)
    return softmax_regression(draw, np.column_stack([coaching * predicted, strength * LINEAR]))


@formula("multitask", extras={"task": np.array(["b", "a", "c"])[ROW // 10]})
def multitask(draw, model, data):
    task = np.array([1, 0, 2])[ROW // 10]  # The sites have room for eight, in the order of names.
    shared, directions = draw.normal("shared", 5, 3), draw.normal("directions", 4, 4)
    loadings, bias = draw.normal("loadings", 8, 4, 3), draw.normal("bias", 8, 3)
    slopes = 2 * directions / np.sqrt([1, 2, 3, 4]) @ loadings
    own = np.array([x @ slopes[j] + 0.5 * bias[j] for x, j in zip(LINEAR, task, strict=True)])
    return of_labels(special.log_softmax(3 * WITH_ONES @ shared + own, 1))


# --- Clusters, experts and neighbours


def responsibilities(clusters, scores):
    densities = normal_densities(scores, clusters.loc, np.linalg.inv(clusters.precision))
    return softmax(np.log(clusters.weights) + densities, 1)


def scores_of(clusters):
    return signed_like(CAPPED @ clusters.principal.axes, principal_scores(CAPPED))


def experts(draw, Z, centres, width=1.0):
    """`p(t | x, k)` as `[row, k, class]`."""
    shared, own = draw.normal("shared", 4, 3), draw.normal("own", 4, len(centres), 3)
    bias = draw.normal("bias", len(centres), 3)
    logits = [
        5 * Z @ shared + 3 * (Z - centre) / width @ own[:, k] + 2 * bias[k]
        for k, centre in enumerate(centres)
    ]
    return softmax(np.stack(logits, 1), 2)


def copied_labels(draw, distances):
    """Each labelled row copies one of the others, from `distances[row, example, copy]`."""
    sharpness, noise = draw.log_normal("sharpness", 10, 0.7), draw("noise", stats.beta(1.5, 20))
    total, labels = 0.0, y[KNOWN]
    for i, label in enumerate(labels):
        others = np.arange(NUM_LABELS) != i
        nearest = [np.sort(distances[i, others & (labels == t)], None)[:16] for t in range(3)]
        odds = np.array([np.sum(own**-sharpness) for own in nearest])
        total += np.log((1 - noise) * odds[label] / odds.sum() + noise / 3)
    return total


@formula("cluster-then-label", num_components=2)
def cluster_then_label(draw, model, data):
    clusters, table = learned(model), draw.shares("table", np.full((2, 3), 1 + 0.5 / 3))
    return of_labels(np.log(responsibilities(clusters, scores_of(clusters)) @ table))


@formula("local-experts", num_components=2)
def local_experts(draw, model, data):
    clusters, Z = learned(model).clusters, of_radius_one(CAPPED)
    gate = responsibilities(clusters, scores_of(clusters))
    centres = gate.T @ Z / gate.sum(0)[:, None]
    width = np.sqrt(np.sum(gate * cdist(Z, centres, "sqeuclidean")) / 30)
    return of_labels(np.log((gate[..., None] * experts(draw, Z, centres, width)).sum(1)))


@formula("mixture-of-experts")
def mixture_of_experts(draw, model, data):
    gate = softmax(5 * WITH_ONES @ draw.normal("gate", 5, 4), 1)
    return of_labels(np.log((gate[..., None] * experts(draw, LINEAR, np.zeros((4, 4)))).sum(1)))


LEVEL = np.where(ROW % 5 == 0, np.nan, X[:, 0] > 0)


@formula("mixture-coaching", extras={"coach": LEVEL})
def mixture_coaching(draw, model, data):
    """Eq. 22, where a known level says which expert it was."""
    gate = softmax(5 * WITH_ONES @ draw.normal("gate", 5, 2), 1)
    of_label = np.where(KNOWN[:, None], experts(draw, LINEAR, np.zeros((2, 4)))[ROW, :, y], 1)
    is_possible = np.isnan(LEVEL[:, None]) | (LEVEL[:, None] == [0, 1])
    return np.log((gate * of_label * is_possible).sum(1)).sum()


@formula("mixture-metric", num_components=2)
def mixture_metric(draw, model, data):
    clusters = learned(model).distances.clusters
    examples = scores_of(clusters)[KNOWN]

    def distance(a, b):
        stops = np.vstack([a, b, clusters.loc])
        metrics = np.tensordot(responsibilities(clusters, stops), clusters.precision, 1)
        ends = list(zip(stops, metrics, strict=True))
        squares = np.array([[(u - v) @ (A + B) @ (u - v) / 2 for u, A in ends] for v, B in ends])
        return shortest_path(squares**3)[0, 1] ** (1 / 6)

    return copied_labels(draw, cdist(examples, examples, distance)[..., None])


@formula("transformation-prior", num_copies=10)
def transformation_prior(draw, model, data):
    copies = np.asarray(learned(model).distances.pixels, float)
    images = (X[KNOWN] - np.median(X.mean(0))) / X.std(0).max()  # Each of 2 by 2 pixels is an edge.
    np.testing.assert_allclose(copies[:, 0], images, atol=1e-6)  # The first copy is not warped.
    return copied_labels(draw, np.linalg.norm(images[:, None, None] - copies, axis=3))


# --- Losses and terms on the pool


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


def machine_outputs(draw, model, data, strength, rows):
    is_linear = model.kernel == "linear"
    phi = of_radius_one(CAPPED, ROW) if is_linear else pool_kernel_features(features_of(data))
    z = draw.normal("coefficients", phi.shape[1], 3)
    weights = strength * (z if model.norm == 2 else sparse_weights(z))
    return (phi - phi.mean(0)) @ weights + balanced_intercept(draw, rows)


@formula("transductive-svm")
@formula("transductive-svm", kernel="linear", norm=1, pool_weight=2.0)
def transductive_svm(draw, model, data):
    rows = model.pool_weight * NUM_LABELS
    shortfall = 1 - margins(machine_outputs(draw, model, data, 3, rows), 0.1)
    return with_latent_labels(0.1 * np.logaddexp(0, shortfall / 0.1), rows, 0.1)


@formula("max-entropy-discrimination")
def max_entropy_discrimination(draw, model, data):
    """A row's loss is the conjugate of its term in the dual of Jaakkola, Meila and Jebara."""
    shortfall = 1 - margins(machine_outputs(draw, model, data, 2, NUM_LABELS), 0.2)[..., None]
    multiplier = 5 * (1 - np.geomspace(1e-2, 1, 20_000))
    loss = (multiplier * shortfall + np.log(1 - multiplier / 5)).max(2)
    return with_latent_labels(loss, NUM_LABELS)


@formula("null-category")
def null_category(draw, model, data):
    p = special.expit(margins(4 * machine_outputs(draw, model, data, 1, POOL_SIZE)) - 1)
    assert p.sum(1).max() < 1  # The rest is the null category's.
    return of_labels(np.log(p)) + np.log(p[~KNOWN].sum(1)).sum()


@formula("anderson-logistic")
def anderson_logistic(draw, model, data):
    weights = draw.shares("weights", 1 + 2 * 4 * 3 * SHARES)
    log_ratio = 5 * of_radius_one(STANDARD, ROW) @ draw.normal("coefficients", 4, 3)
    ratio = np.exp(log_ratio + draw("intercept", stats.norm(0, 3), 3))
    odds = np.column_stack([COUNTS * ratio, POOL_SIZE * ratio @ weights])  # The pool is sample -1.
    return np.log(odds[ROW, y] / odds.sum(1)).sum()


@formula("restricted-bayes")
def restricted_bayes(draw, model, data):
    """Eq. 19 under Parzen windows, with the error bounded by a sum over pairs of classes."""
    Z, indicators = LINEAR[KNOWN], np.eye(3)[y[KNOWN]] - 1 / 3
    ridge = np.linalg.solve(Z.T @ Z + np.eye(4), Z.T @ indicators)
    silverman = np.sqrt((LINEAR @ ridge).var(0).sum()) / np.linalg.norm(ridge) * NUM_LABELS**-0.2
    width = float(data.state.width[0])
    assert width == pytest.approx(silverman, rel=1e-4)

    raw, intercept = draw.normal("direction", 4, 3), draw.normal("intercept", 3)
    length = np.linalg.norm(raw - raw.mean(1, keepdims=True))
    errors = 0.0
    for own, other in permutations(range(3), 2):
        normal = (raw[:, own] - raw[:, other]) / length
        lead = LINEAR[y == own] @ normal + intercept[own] - intercept[other]
        errors += stats.norm.cdf(0, lead, width * np.linalg.norm(normal)).sum()
    return raw.size * np.log(length) - NUM_LABELS * np.log(errors / NUM_LABELS)


@formula("co-boost", views=[[0], [2]], num_rules=3)
def co_boost(draw, model, data):
    """A view's three rules are those at the eighths of its column that split it most evenly."""
    weights = sparse_weights(draw.normal("coefficients", 6, 3)).reshape(2, 3, 3)
    intercept, loss = balanced_intercept(draw, 5 * NUM_LABELS), 0.0
    for (column,), w in zip(model.views, weights, strict=True):
        rules = X[:, [column]] > np.quantile(X[:, column], [4 / 8, 3 / 8, 5 / 8], method="lower")
        shortfall = -margins(2 * ((rules - rules.mean(0)) @ w + intercept))
        loss += np.where(shortfall < 5, np.exp(shortfall), np.exp(5) * (shortfall - 4))
    return with_latent_labels(loss, 5 * NUM_LABELS)


@formula("co-learning")
def co_learning(draw, model, data):
    intercept, log_p = 4 * balanced_intercept(draw, 2 * NUM_LABELS), 0.0
    for j, phi in enumerate([5 * LINEAR, 10 * pool_kernel_features(features_of(data)[:, 4:])]):
        w = draw.normal(f"part{j}.coefficients", phi.shape[1], 3)
        log_p += special.log_softmax((phi - phi.mean(0)) @ w + intercept, 1)
    return with_latent_labels(-log_p, 2 * NUM_LABELS)


@formula("imax", views=[[0, 1], [2], [3]], num_hidden=2, strength=2.0, criterion="information")
@formula("imax", views=VIEWS, num_hidden=2, strength=2.0, criterion="disagreement", pool_weight=0.5)
def imax(draw, model, data):
    """Eq. 14 for each pair of views. The views vote on the first one's group by naive Bayes."""
    count, hidden, groups = len(model.views), draw.normal("hidden", 4, 2), []
    bias, output = draw.normal("bias", count, 2), draw.normal("output", count, 2, 3)
    for v, view in enumerate(model.views):
        scores = of_radius_one(principal_scores(STANDARD[:, view]), ROW)
        inputs = signed_like(features_of(data)[:, view], scores)
        groups.append(softmax(np.tanh(2 * inputs @ hidden[view] + bias[v]) @ output[v], 1))

    coherence, belief = 0.0, groups[0]
    for a, b in combinations(groups, 2):
        joint, chance = a.T @ b / 30, np.outer(a.mean(0), b.mean(0))
        if model.criterion == "information":
            coherence += np.sum(joint * np.log(joint / chance))
        else:
            coherence += np.trace(joint - chance)
        if a is groups[0]:
            belief = belief * (b @ (joint / chance).T)
    table = draw.shares("table", 1 + 0.01 / 3 + 0.2 * np.eye(3))
    p = belief / belief.sum(1, keepdims=True) @ table
    return model.pool_weight * 30 * coherence + of_labels(np.log(p))


# --- The law


def test_every_entry_has_a_formula():
    assert {case.values[0] for case in CASES} == models.ZOO.keys()


@pytest.mark.parametrize(("name", "fields", "table", "extras", "slow_sum"), CASES)
def test_the_log_density_is_the_formula(name, fields, table, extras, slow_sum):
    model, draw = models.ZOO[name](**fields), Draw()

    @jax.jit
    def evaluate(data, values):
        total, trace = log_density(model, (data,), {}, values)
        for site in trace.values():
            if site["type"] == "sample" and not site["is_observed"]:
                assert site["fn"].shape() == values[site["name"]].shape
        return total

    with jax.enable_x64(True):
        data = model.prepared(ssl_ppl.Data.from_arrays(table, y, extras=extras))
        expected = slow_sum(draw, model, data) + draw.log_prior
        assert float(evaluate(data, draw.values)) == pytest.approx(expected, abs=1e-5)
