"""One EM iteration through `fit`, beside scikit-learn's float32 `GaussianMixture`.

An iteration costs the difference between a long fit and a short one, divided by the extra steps.
"""

import warnings

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from common import blobs, describe_machine, keep_labels, table, timed
from sklearn.mixture import GaussianMixture

import ssl_ppl
from ssl_ppl.models import JointMixture

SHAPES = [(1_048_576, 8), (262_144, 32), (65_536, 128)]


def milliseconds_a_step(fit, extra_steps, repeats=3):
    fit(2)
    short, long = (min(timed(fit, 2 + n)[0] for _ in range(repeats)) for n in (0, extra_steps))
    return 1000 * (long - short) / extra_steps


def ours(model, X, y):
    return lambda steps: ssl_ppl.fit(model, X, y, method="em", max_iter=steps, tol=0, restarts=1)


def peer(covariance, X):
    options = {"covariance_type": covariance, "tol": 0, "init_params": "random_from_data"}
    return lambda steps: GaussianMixture(10, max_iter=steps, random_state=0, **options).fit(X)


def against_the_peer():
    ratios = []
    for covariance, steps in (("full", 20), ("diag", 60)):
        for num_rows, num_columns in SHAPES:
            X, truth = blobs(num_rows, num_columns, 10)
            model = JointMixture(covariance=covariance)
            own = milliseconds_a_step(ours(model, X, keep_labels(truth, 10)), steps)
            other = milliseconds_a_step(peer(covariance, X), steps // 6)
            ratios.append(other / own)
            shape = f"{num_rows:,} x {num_columns}"
            yield shape, covariance, f"{other:.0f}", f"{own:.1f}", f"{other / own:.1f}"
    yield "geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.1f}"


def custom_priors(data):
    shape = [data.num_classes, data.num_features]
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(shape[0])))
    loc = numpyro.sample("loc", dist.Laplace(0.0, 1.0).expand(shape).to_event(2))
    scale = numpyro.sample("scale", dist.HalfNormal(2.0).expand(shape).to_event(2))
    ssl_ppl.observe_mixture(data, weights, dist.Normal(loc, scale).to_event(1))


def cost_of_a_custom_prior():
    for num_rows in (20_000, 200_000, 2_000_000):
        X, truth = blobs(num_rows, 16, 5, spread=0.3)
        y = keep_labels(truth, 10)
        models = (JointMixture(), custom_priors)
        conjugate, custom = (milliseconds_a_step(ours(model, X, y), 40) for model in models)
        yield f"{num_rows:,} x 16", f"{conjugate:.1f}", f"{custom:.1f}", f"{custom - conjugate:.1f}"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    describe_machine()
    table(
        ["rows x columns", "covariance", "scikit-learn (ms)", "ssl_ppl (ms)", "ratio"],
        against_the_peer(),
    )
    table(
        ["rows x columns", "conjugate (ms)", "custom (ms)", "extra (ms)"], cost_of_a_custom_prior()
    )
