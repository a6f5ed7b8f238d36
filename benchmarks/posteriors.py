"""Four posteriors, each written for ssl_ppl, for stock NumPyro and for PyMC.

The peers start a mixture at its true parameters, and are handed the graph's features for free.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from common import blobs, keep_labels
from jax.scipy.special import logsumexp

import ssl_ppl

ROWS = 10_000


class Diagonal:
    """A diagonal Gaussian a class: 8 columns, 4 classes, 40 labels."""

    extras = None

    def __init__(self, num_rows=ROWS):
        self.X, truth = blobs(num_rows, 8, 4)
        self.y = keep_labels(truth, 10)
        loc = np.stack([self.X[truth == k].mean(0) for k in range(4)])
        self.start = {"weights": np.full(4, 0.25), "loc": loc, "scale": np.ones((4, 8))}

    def rows(self):
        return self.X[self.y >= 0], self.y[self.y >= 0].astype(np.int32), self.X[self.y < 0]

    def parts(self):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(4)))
        loc = numpyro.sample("loc", dist.Normal(0.0, 5.0).expand([4, 8]).to_event(2))
        scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.0).expand([4, 8]).to_event(2))
        return weights, dist.Normal(loc, scale).to_event(1), None

    def ours(self, data):
        ssl_ppl.observe_mixture(data, *self.parts())

    def stock(self, labelled, labels, pool):
        weights, components, _ = self.parts()
        joint = components.log_prob(labelled[:, None]) + jnp.log(weights)
        numpyro.factor("labelled", joint[jnp.arange(len(labels)), labels].sum())
        mixture = dist.MixtureSameFamily(dist.Categorical(weights), components)
        numpyro.sample("pool", mixture, obs=pool)

    def pymc(self, pm):
        weights = pm.Dirichlet("weights", np.ones(4))
        loc, scale = pm.Normal("loc", 0, 5, shape=(4, 8)), pm.LogNormal("scale", 0, 1, shape=(4, 8))
        labelled, labels, pool = self.rows()

        def joint(rows):
            return pm.logp(pm.Normal.dist(loc, scale), rows[:, None]).sum(-1) + pm.math.log(weights)

        pm.Potential("labelled", joint(labelled)[np.arange(len(labels)), labels].sum())
        pm.Potential("pool", pm.math.logsumexp(joint(pool), 1).sum())


class Separator(Diagonal):
    """Six components with full covariances, and a table: 4 columns, 3 classes, 60 labels."""

    def __init__(self):
        self.X, component = blobs(ROWS, 4, 6, spread=3.0)
        self.y = keep_labels(component % 3, 20)
        self.start = {
            "weights": np.full(6, 1 / 6),
            "table": 0.05 + 0.85 * np.eye(3)[np.arange(6) % 3],
            "loc": np.stack([self.X[component == k].mean(0) for k in range(6)]),
            "scale": np.ones((6, 4)),
            "shear": np.zeros((6, 6)),
        }

    def parts(self):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(6)))
        table = numpyro.sample("table", dist.Dirichlet(jnp.ones((6, 3))).to_event(1))
        loc = numpyro.sample("loc", dist.Normal(0.0, 5.0).expand([6, 4]).to_event(2))
        scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.0).expand([6, 4]).to_event(2))
        shear = numpyro.sample("shear", dist.Normal().expand([6, 6]).to_event(2))
        return weights, dist.MultivariateNormal(loc, scale_tril=_lower(scale, shear)), table

    def stock(self, labelled, labels, pool):
        """Whitened by hand, to spare the peer a triangular solve for each row."""
        weights, components, table = self.parts()
        whiten = jnp.linalg.inv(components.scale_tril)
        bias = jnp.log(weights) + jnp.log(jnp.diagonal(whiten, 0, 1, 2)).sum(1)

        def joint(rows):
            z = whiten @ (rows.T - components.loc[..., None])
            return bias[:, None] - jnp.square(z).sum(1) / 2

        numpyro.factor("labelled", logsumexp(joint(labelled) + jnp.log(table)[:, labels], 0))
        numpyro.factor("pool", logsumexp(joint(pool), 0))

    def pymc(self, pm):
        weights, table = pm.Dirichlet("weights", np.ones(6)), pm.Dirichlet("table", np.ones((6, 3)))
        loc, scale = pm.Normal("loc", 0, 5, shape=(6, 4)), pm.LogNormal("scale", 0, 1, shape=(6, 4))
        root = _lower(scale, pm.Normal("shear", shape=(6, 6)))
        labelled, labels, pool = self.rows()

        def joint(rows):
            each = [pm.logp(pm.MvNormal.dist(loc[k], chol=root[k]), rows) for k in range(6)]
            return pm.math.stack(each, 1) + pm.math.log(weights)

        given = joint(labelled) + pm.math.log(table.T)[labels]
        pm.Potential("labelled", pm.math.logsumexp(given, 1).sum())
        pm.Potential("pool", pm.math.logsumexp(joint(pool), 1).sum())


class Batches(Diagonal):
    """A batch effect: 20,000 rows of 20 columns, 5 classes, 50 labels, 4 batches.

    The first batch is the reference, so that the peers' diagonal mass matrices meet no ridge.
    """

    def __init__(self, rows=20_000):
        self.X, self.truth = blobs(rows, 20, 5, spread=0.7)
        rng = np.random.default_rng(1)
        shift, batch = rng.normal(0, 1.5, (3, 20)), rng.integers(4, size=rows, dtype=np.int32)
        loc = np.stack([self.X[self.truth == k].mean(0) for k in range(5)])
        self.X += np.vstack([np.zeros(20), shift])[batch]
        self.y, self.extras = keep_labels(self.truth, 10), {"batch": batch}
        self.start = {"weights": np.full(5, 0.2), "loc": loc, "shift": shift, "scale": np.ones(20)}

    def rows(self):
        return self.X, self.extras["batch"], (self.y[:, None] < 0) | (self.y[:, None] == range(5))

    def parts(self, batch):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(5)))
        loc = numpyro.sample("loc", dist.Normal(0.0, 5.0).expand([5, 20]).to_event(2))
        shift = numpyro.sample("shift", dist.Normal(0.0, 5.0).expand([3, 20]).to_event(2))
        scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.0).expand([20]).to_event(1))
        offset = jnp.vstack([jnp.zeros(20), shift])[batch]
        return weights, dist.Normal(loc + offset[:, None], scale).to_event(1)

    def ours(self, data):
        ssl_ppl.observe_mixture(data, *self.parts(data.extras["batch"]))

    def stock(self, X, batch, is_allowed):
        weights, components = self.parts(batch)
        joint = components.log_prob(X[:, None]) + jnp.log(weights)
        numpyro.factor("rows", logsumexp(jnp.where(is_allowed, joint, -jnp.inf), 1))

    def pymc(self, pm):
        weights, scale = pm.Dirichlet("weights", np.ones(5)), pm.LogNormal("scale", 0, 1, shape=20)
        loc, shift = pm.Normal("loc", 0, 5, shape=(5, 20)), pm.Normal("shift", 0, 5, shape=(3, 20))
        X, batch, is_allowed = self.rows()
        offset = pm.math.concatenate([np.zeros((1, 20)), shift])[batch]
        joint = pm.logp(pm.Normal.dist(loc + offset[:, None], scale), X[:, None]).sum(-1)
        known = np.where(is_allowed, 0, -1e30)
        pm.Potential("rows", pm.math.logsumexp(joint + pm.math.log(weights) + known, 1).sum())


def _lower(diagonal, below):
    places = np.eye(16)[np.ravel_multi_index(np.tril_indices(4, -1), (4, 4))]
    return diagonal[:, :, None] * np.eye(4) + (below @ places).reshape((6, 4, 4))


class Graph(Diagonal):
    """`graph-prior` on the first table: 516 coefficients and two strengths."""

    ours = ssl_ppl.models.GraphPrior()

    def __init__(self):
        super().__init__()
        near_zero = np.random.default_rng(0).normal(0, 0.01, (129, 4))
        self.start = {"strength": 10.0, "offset": 5e-5, "coefficients": near_zero}

    def rows(self):
        data = self.ours.prepared(ssl_ppl.Data.from_arrays(self.X, self.y))
        y = np.asarray(data.y)
        return np.asarray(data.X)[y >= 0], y[y >= 0], np.asarray(data.state)

    def stock(self, features, labels, eigenvalues):
        strength = numpyro.sample("strength", dist.LogNormal(np.log(10), 1.0))
        offset = numpyro.sample("offset", dist.LogNormal(np.log(5e-5), 2.0))
        w = numpyro.sample("coefficients", dist.Normal().expand([129, 4]).to_event(2))
        logits = _logits(features, eigenvalues, strength, offset, w)
        numpyro.sample("labels", dist.Categorical(logits=logits), obs=labels)

    def pymc(self, pm):
        features, labels, eigenvalues = self.rows()
        strength = pm.LogNormal("strength", np.log(10), 1)
        offset, w = (
            pm.LogNormal("offset", np.log(5e-5), 2),
            pm.Normal("coefficients", shape=(129, 4)),
        )
        logits = _logits(features, eigenvalues, strength, offset, w)
        pm.Categorical("labels", logit_p=logits, observed=labels)


def _logits(features, eigenvalues, strength, offset, w):
    scale = 1 / (offset + eigenvalues)
    return features @ ((strength * scale / (scale**2).sum() ** 0.5)[:, None] * w[:-1]) + w[-1]


POSTERIORS = {"diagonal": Diagonal, "separator": Separator, "graph": Graph, "batches": Batches}
