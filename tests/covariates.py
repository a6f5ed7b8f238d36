"""Mixtures that depend on the row: for each, a program, simulated rows and a slow density."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from cases import normal
from jax.scipy.special import logsumexp
from scipy import stats

import ssl_ppl


class Case(NamedTuple):
    program: Callable
    X: np.ndarray
    truth: np.ndarray
    extras: dict
    joint: Callable  #: `p(x, k)` of one row, from the sites, the row and its extras

    @property
    def y(self):
        return np.where(np.arange(len(self.truth)) < 16, self.truth, -1)

    def fit(self, **options):
        return ssl_ppl.fit(self.program, self.X, self.y, extras=self.extras, **options)

    def error(self, fitted):
        return np.mean(fitted.predict(self.X, extras=self.extras) != self.truth)


def shares(count):
    return numpyro.sample("weights", dist.Dirichlet(2 * jnp.ones(count)))


def positive(name, *shape):
    return numpyro.sample(name, dist.LogNormal(0.0, 1.5).expand(shape).to_event(len(shape)))


def with_batch_effects(data):
    c, d = data.num_classes, data.num_features
    loc, shift = normal("loc", c, d, scale=3.0), normal("shift", 3, d, scale=5.0)
    offset = numpyro.deterministic("offset", shift[data.extras["batch"]])
    components = dist.Normal(loc + offset[:, None], positive("scale", d)).to_event(1)
    ssl_ppl.observe_mixture(data, shares(c), components)


def batch_effects(rows=384, seed=0):
    """The batches lie further apart than the classes, and only the first has labels."""
    rng, truth = np.random.default_rng(seed), np.arange(rows) % 2
    batch = np.where(np.arange(rows) < 16, 0, rng.integers(3, size=rows))
    X = (
        rng.normal(size=(rows, 2))
        + [3, 2] * truth[:, None]
        + np.array([[0, 0], [6, 4], [-5, 3]])[batch]
    )

    def joint(v, x, batch):
        return v["weights"] * stats.norm.pdf(x, v["loc"] + v["shift"][batch], v["scale"]).prod(1)

    return Case(with_batch_effects, X, truth, {"batch": batch}, joint)


def library_sizes(rows=384, overdispersed=False):
    rng, truth = np.random.default_rng(0), np.arange(rows) % 2
    size = np.exp(rng.normal(2.5, 1, rows))
    mean = size[:, None] * np.array([[1, 2, 0.5, 1], [2.5, 0.7, 1.5, 0.3]])[truth]
    X = rng.poisson(mean * rng.gamma(20, 1 / 20, mean.shape) if overdispersed else mean)

    def program(data):
        mean = data.extras["size"][:, None, None] * positive("rate", 2, 4)
        counts = (
            dist.NegativeBinomial2(mean, positive("r", 4)) if overdispersed else dist.Poisson(mean)
        )
        ssl_ppl.observe_mixture(data, shares(2), counts.to_event(1))

    def joint(v, x, size):
        mean = size * v["rate"]
        counts = (
            stats.nbinom(v["r"], v["r"] / (v["r"] + mean)) if overdispersed else stats.poisson(mean)
        )
        return v["weights"] * counts.pmf(x).prod(1)

    return Case(program, X, truth, {"size": size}, joint)


def regressions(rows=384):
    rng, truth = np.random.default_rng(0), np.arange(rows) % 2
    x = rng.normal(0, 2, rows)
    X = np.column_stack([x, x * (4 * truth - 2) + rng.normal(0, 0.4, rows)])

    def program(data):
        line = dist.Normal(data.X[:, :1] * normal("slope", 2, scale=3.0), positive("noise"))
        ssl_ppl.observe_joint(data, jnp.log(shares(2)) + line.log_prob(data.X[:, 1:]))

    def joint(v, x):
        return v["weights"] * stats.norm.pdf(x[1], x[0] * v["slope"], v["noise"])

    return Case(program, X, truth, {}, joint)


def shares_by_group(rows=384):
    """The classes overlap much, but each group is mostly of one."""
    rng, group = np.random.default_rng(0), np.arange(rows) % 2
    truth = np.where(rng.random(rows) < 0.96, group, 1 - group)

    def program(data):
        weights = numpyro.sample("weights", dist.Dirichlet(2 * jnp.ones((2, 2))).to_event(1))
        components = dist.Normal(normal("loc", 2, 2, scale=3.0)).to_event(1)
        ssl_ppl.observe_mixture(data, weights[data.extras["group"]], components)

    def joint(v, x, group):
        return v["weights"][group] * stats.norm.pdf(x, v["loc"]).prod(1)

    return Case(
        program, rng.normal(size=(rows, 2)) + truth[:, None], truth, {"group": group}, joint
    )


def markov_chains(rows=192, steps=8):
    """Each class has two hidden states. One tends to stay in its state, and the other to leave."""
    rng, truth = np.random.default_rng(0), np.arange(rows) % 2
    moves = rng.random((rows, steps)) < np.array([0.05, 0.9])[truth, None]
    states = (rng.integers(2, size=(rows, 1)) + moves.cumsum(1)) % 2
    X = 2 * states - 1 + rng.normal(0, 0.4, states.shape)

    def program(data):
        stay = numpyro.sample("stay", dist.Beta(2.0, 2.0).expand([2]).to_event(1))[:, None]
        emitted = dist.Normal(jnp.array([-1, 1]), positive("noise")).log_prob(
            data.X.T[..., None, None]
        )

        def step(before, now):  # [row, class, state]
            return now + jnp.logaddexp(
                before + jnp.log(stay), before[..., ::-1] + jnp.log1p(-stay)
            ), None

        first = jnp.broadcast_to(emitted[0] - jnp.log(2), (data.num_rows, 2, 2))
        last, _ = jax.lax.scan(step, first, emitted[1:])
        ssl_ppl.observe_joint(data, jnp.log(shares(2)) + logsumexp(last, 2))

    def joint(v, x):
        paths = np.array(list(product([-1, 1], repeat=steps)))
        stays = (paths[:, 1:] == paths[:, :-1]).sum(1, keepdims=True)
        chance = v["stay"] ** stays * (1 - v["stay"]) ** (steps - 1 - stays) / 2
        return v["weights"] * (stats.norm.pdf(x, paths, v["noise"]).prod(1) @ chance)

    return Case(program, X, truth, {}, joint)


CASES = {
    "batch effects": batch_effects,
    "library sizes": library_sizes,
    "overdispersed library sizes": lambda: library_sizes(overdispersed=True),
    "regressions": regressions,
    "shares by group": shares_by_group,
    "markov chains": markov_chains,
}
