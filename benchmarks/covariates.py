"""Mixtures beyond the exponential families: a batch effect, and negative binomial counts.

The first table gives the error with and without the effect, and the scratch memory that XLA sets
aside for one gradient. The second times a gradient, at its fastest of 20, and a warm fit by EM.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from common import arguments, describe_machine, keep_labels, table, timed
from numpyro.infer.util import log_density
from posteriors import Batches

import ssl_ppl
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.run import pose
from ssl_ppl.tables.datasets import read_dataset


def energy_at(fitted, X, y, extras=None):
    _, problem, _ = pose(fitted.model, read_dataset(X, y, extras=extras))
    with full_precision():
        energy = problem.energy(jacobian=True)
        return energy, energy.vector({name: x[0, 0] for name, x in fitted.draws.items()})


def scratch(function, *arguments):
    compiled = jax.jit(jax.value_and_grad(function)).lower(*arguments).compile()
    return f"{compiled.memory_analysis().temp_size_in_bytes / 2**20:,.1f}"


def batch_effect(rows):
    case = Batches(rows)
    X, y, extras = case.X, case.y, case.extras
    plain = ssl_ppl.fit("joint-mixture", X, y).predict(X)
    ssl_ppl.fit(case.ours, X, y, extras=extras)
    seconds, fitted = timed(ssl_ppl.fit, case.ours, X, y, extras=extras)
    errors = [np.mean(found != case.truth) for found in (plain, fitted.predict(X, extras=extras))]
    stock = scratch(
        lambda v, *rows: log_density(case.stock, rows, {}, v)[0], case.start, *case.rows()
    )
    energy, vector = energy_at(fitted, X, y, extras)
    with full_precision():
        ours = scratch(lambda vector, energy: energy(vector), vector, energy)
    return f"{rows:,}", *(f"{100 * error:.1f}" for error in errors), f"{seconds:.1f}", ours, stock


def counts(concentrations):
    def program(data):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(5)))
        mean = numpyro.sample("mean", dist.LogNormal(1.0, 2.0).expand([5, 20]).to_event(2))
        each = dist.Poisson(mean)
        if concentrations:
            prior = dist.LogNormal(1.0, 1.0).expand(concentrations).to_event()
            each = dist.NegativeBinomial2(mean, numpyro.sample("concentration", prior))
        ssl_ppl.observe_mixture(data, weights, each.to_event(1))

    return program


def count_times(typical):
    rng = np.random.default_rng(0)
    truth, mean = rng.integers(5, size=20_000), typical * rng.lognormal(0, 0.7, (5, 20))
    X, y = (
        rng.negative_binomial(5, 5 / (5 + mean[truth])).astype(np.float32),
        keep_labels(truth, 10),
    )
    shapes, poisson = (
        {"Poisson": None, "one a column": [20], "one a cell of the means": [5, 20]},
        None,
    )
    for name, shape in shapes.items():
        fits = [timed(ssl_ppl.fit, counts(shape), X, y) for _ in range(3)]
        energy, vector = energy_at(fits[0][1], X, y)
        with full_precision():
            gradient = min(timed(energy.value_and_grad, vector)[0] for _ in range(20))
        seconds = np.array([gradient, min(own for own, _ in fits)])
        poisson = seconds if poisson is None else poisson
        yield (
            typical,
            name,
            *(f"{1000 * s:,.1f} ({s / p:.1f}x)" for s, p in zip(seconds, poisson, strict=True)),
        )


if __name__ == "__main__":
    args = arguments(__doc__, rows="20000,200000")
    describe_machine()
    header = ["rows", "error without, %", "error with, %", "warm EM, s", "MB", "stock NumPyro, MB"]
    table(header, map(batch_effect, map(int, args.rows.split(","))))
    header = ["typical count", "concentrations", "gradient, ms", "fit, ms"]
    table(header, (row for typical in (5, 200) for row in count_times(typical)))
