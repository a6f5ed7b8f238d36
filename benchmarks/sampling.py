"""Smallest effective sample size a second: our NUTS beside stock NumPyro's, on the same posterior.

Each sampler runs 2 chains of 1,000 draws side by side, in a new process, twice. Cold is the first
run: it includes compilation, and our search for the mode. The peer starts at the labelled means.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from common import arguments, blobs, describe_machine, in_new_process, keep_labels, table, timed
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value

CLASSES, COLUMNS = 4, 8


def parameters():
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(CLASSES)))
    loc = numpyro.sample("loc", dist.Normal(0.0, 5.0).expand([CLASSES, COLUMNS]).to_event(2))
    scale = numpyro.sample("scale", dist.LogNormal(0.0, 1.0).expand([CLASSES, COLUMNS]).to_event(2))
    return weights, loc, scale


def ours(X, y):
    from ssl_ppl import fit, observe_mixture

    def model(data):
        weights, loc, scale = parameters()
        observe_mixture(data, weights, dist.Normal(loc, scale).to_event(1))

    return lambda seed: fit(model, X, y, method="nuts", seed=seed).draws


def stock(X, y):
    def model(labelled, labels, pool):
        weights, loc, scale = parameters()
        classes = dist.Categorical(weights)
        numpyro.sample("labels", classes, obs=labels)
        numpyro.sample(
            "labelled", dist.Normal(loc[labels], scale[labels]).to_event(1), obs=labelled
        )
        mixture = dist.MixtureSameFamily(classes, dist.Normal(loc, scale).to_event(1))
        numpyro.sample("pool", mixture, obs=pool)

    start = {
        "weights": np.full(CLASSES, 1 / CLASSES, np.float32),
        "loc": np.stack([X[y == label].mean(0) for label in range(CLASSES)]),
        "scale": np.ones((CLASSES, COLUMNS), np.float32),
    }
    kernel = NUTS(model, init_strategy=init_to_value(values=start))
    chain_method = "parallel" if jax.device_count() > 1 else "vectorized"
    options = {"num_chains": 2, "chain_method": chain_method, "progress_bar": False}
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=1000, **options)
    rows = jax.device_put((X[y >= 0], y[y >= 0].astype(np.int32), X[y < 0]))

    def sample(seed):
        mcmc.run(jax.random.key(seed), *rows)
        return jax.device_get(mcmc.get_samples(group_by_chain=True))

    return sample


def measure(sampler, num_rows):
    X, truth = blobs(num_rows, COLUMNS, CLASSES)
    sample = {"ours": ours, "stock": stock}[sampler](X, keep_labels(truth, 10))
    runs = [timed(sample, seed) for seed in (0, 1)]
    return [
        (seconds, min(float(effective_sample_size(x).min()) for x in draws.values()))
        for seconds, draws in runs
    ]


def compare(num_rows):
    options = ("--rows", num_rows, "--only")
    peer = in_new_process(__file__, *options, "stock", env={"JAX_NUM_CPU_DEVICES": "2"})
    own = in_new_process(__file__, *options, "ours")
    for name, *runs in zip(("cold", "warm"), peer, own, strict=True):
        cells = [f"{size:,.0f} in {seconds:.1f} s: {size / seconds:,.0f}" for seconds, size in runs]
        yield name, *cells, f"{runs[1][1] / runs[1][0] / (runs[0][1] / runs[0][0]):.1f}"


if __name__ == "__main__":
    args = arguments(__doc__, rows=10_000, only="")
    if args.only:
        print(json.dumps(measure(args.only, args.rows)))
    else:
        rows = list(compare(args.rows))
        describe_machine()
        table(["run", "stock NumPyro", "ssl_ppl", "ratio"], rows)
