"""Simulation-based calibration (Talts and others, 2018) of NUTS on a mixture with a covariate."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import normal
from scipy import stats

import ssl_ppl

ROWS, LABELS, RUNS = 48, 8, 60


def program(data):
    weights = numpyro.sample("weights", dist.Dirichlet(4 * jnp.ones(2)))
    loc = normal("loc", 2, 1, scale=2.0) + normal("slope") * data.extras["dose"][:, None, None]
    scale = numpyro.sample("scale", dist.LogNormal(0.0, 0.3))
    ssl_ppl.observe_mixture(data, weights, dist.Normal(loc, scale).to_event(1))


def statistics(v, x, dose):
    """The parameters, and the inputs' likelihood, which would also show an ignored pool."""
    mean = v["loc"][:, None, :, 0] + v["slope"][:, None, None] * dose[:, None]
    joint = v["weights"][:, None] * stats.norm.pdf(x, mean, v["scale"][:, None, None])
    own = v["weights"][:, 0], v["loc"][..., 0], v["slope"], v["scale"]
    return np.column_stack([*own, np.log(joint.sum(2)).sum(1)])


@pytest.mark.filterwarnings("ignore::ssl_ppl.ConvergenceWarning")  # The chains are short.
def test_the_truth_has_a_uniform_rank_among_the_draws():
    rng, ranks = np.random.default_rng(0), []
    for seed in range(RUNS):
        true = {
            "weights": rng.dirichlet([4, 4], 1),
            "loc": rng.normal(0, 2, (1, 2, 1)),
            "slope": rng.normal(size=1),
            "scale": rng.lognormal(0, 0.3, 1),
        }
        truth, dose = rng.choice(2, ROWS, p=true["weights"][0]), rng.normal(size=ROWS)
        X = rng.normal(true["loc"][0, truth] + true["slope"] * dose[:, None], true["scale"])
        options = {"num_warmup": 60, "num_samples": 120, "num_chains": 1, "restarts": 1}
        y, extras = np.where(np.arange(ROWS) < LABELS, truth, -1), {"dose": dose}
        fitted = ssl_ppl.fit(
            program, X, y, classes=[0, 1], extras=extras, method="nuts", seed=seed, **options
        )
        drawn = statistics({name: x[0, ::3] for name, x in fitted.draws.items()}, X, dose)
        ranks.append(
            ((drawn < statistics(true, X, dose)).sum(0) + rng.random(6)) / (len(drawn) + 1)
        )
    ranks = np.array(ranks)
    # Folding the ranks about the middle shows a posterior that is too wide or too narrow.
    assert stats.kstest(np.hstack([ranks, np.abs(2 * ranks - 1)]), "uniform").pvalue.min() > 0.002
    assert abs(np.mean(np.abs(ranks - 0.5) < 0.4) - 0.8) < 0.06
