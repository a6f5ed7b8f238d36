"""Data sets and user-written programs that several tests share."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size

import ssl_ppl

METHODS = ("em", "map", "laplace", "svi", "nuts")


def blobs(rows=600, columns=2, classes=3, per_class=4, gap=4.0, seed=0):
    """Unit Gaussians around points on a circle: the rows, a few labels, and the truth."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % classes
    angle = 2 * np.pi * truth / classes
    X = rng.normal(size=(rows, columns))
    X[:, :2] += gap * np.column_stack([np.cos(angle), np.sin(angle)])[:, :columns]
    return X, np.where(np.arange(rows) < classes * per_class, truth, -1), truth


def blanked(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def error(fitted, X, truth):
    return np.mean(fitted.predict(X) != truth)


def point(posterior):
    return {name: draws[0, 0] for name, draws in posterior.draws.items()}


def standard_error(draws):
    """Of the mean of `draws[chain, draw, ...]`."""
    return draws.std((0, 1)) / np.sqrt(np.abs(effective_sample_size(np.asarray(draws, float))))


def heavy_tailed_means(data):
    c, d = data.num_classes, data.num_features
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(c)))
    loc = numpyro.sample("loc", dist.StudentT(3.0, 0.0, 1.0).expand([c, d]).to_event(2))
    scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.0).expand([d]).to_event(1))
    ssl_ppl.observe_mixture(data, weights, dist.Normal(loc, scale).to_event(1))


def softmax_regression(data):
    shape = [data.num_features, data.num_classes]
    slopes = numpyro.sample("slopes", dist.Normal(0.0, 1.0).expand(shape).to_event(2))
    ssl_ppl.observe_labels(data, data.X @ slopes)


def normal(name, *shape, scale=1.0):
    return numpyro.sample(name, dist.Normal(0, scale).expand(shape).to_event(len(shape)))
