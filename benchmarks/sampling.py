"""Smallest effective sample size a second: our NUTS beside stock NumPyro's and nutpie's.

Each sampler runs 2 chains of 1,000 draws side by side, in a new process, twice. Cold is the first
run: it includes compilation, and our search for the mode. The peers warm up for as long as they do
by default, or 1,000 steps. Chains may number components differently, so each is judged by itself.
"""

import json
import tempfile

import jax
import numpy as np
from common import arguments, describe_machine, in_new_process, table, timed
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value
from posteriors import POSTERIORS

import ssl_ppl


def ours(case):
    model, options = case.ours, {"method": "nuts", "extras": case.extras}
    return lambda seed: ssl_ppl.fit(model, case.X, case.y, seed=seed, **options).draws


def stock(case):
    start = jax.tree.map(np.float32, case.start)
    chain_method = "parallel" if jax.device_count() > 1 else "vectorized"
    options = {"num_chains": 2, "chain_method": chain_method, "progress_bar": False}
    kernel = NUTS(case.stock, init_strategy=init_to_value(values=start))
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=1000, **options)
    rows = jax.device_put(case.rows())

    def sample(seed):
        mcmc.run(jax.random.key(seed), *rows)
        return jax.device_get(mcmc.get_samples(group_by_chain=True))

    return sample


def with_nutpie(case):
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        case.pymc(pm)
    compiled = []

    def sample(seed):
        if not compiled:
            start = {"initial_points": case.start, "jitter_rvs": set()}
            compiled.append(nutpie.compile_pymc_model(model, **start))
        trace = nutpie.sample(compiled[0], draws=1000, chains=2, seed=seed, progress_bar=False)
        return {name: trace.posterior[name].values for name in case.start}

    return sample


SAMPLERS = {"stock NumPyro": stock, "nutpie": with_nutpie, "ssl_ppl": ours}


def measure(posterior, sampler):
    sample = SAMPLERS[sampler](POSTERIORS[posterior]())
    runs = [timed(sample, seed) for seed in (0, 1)]
    return [(seconds, sum(smallest_size(draws, i) for i in (0, 1))) for seconds, draws in runs]


def smallest_size(draws, chain):
    return min(float(abs(effective_sample_size(x[chain, None])).min()) for x in draws.values())


def compare(posteriors, samplers):
    for posterior in posteriors:
        runs = []
        for sampler in samplers:
            with tempfile.TemporaryDirectory() as cache:
                env = {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
                env |= {"JAX_NUM_CPU_DEVICES": "2"} if sampler == "stock NumPyro" else {}
                runs.append(in_new_process(__file__, "--job", f"{posterior}:{sampler}", env=env))
        for name, *each in zip(("cold", "warm"), *runs, strict=True):
            *theirs, own = (size / seconds for seconds, size in each)
            cells = [f"{size / seconds:,.0f} ({seconds:.1f} s)" for seconds, size in each]
            yield f"{posterior}, {name}", *cells, *(f"{own / rate:.1f}" for rate in theirs)


if __name__ == "__main__":
    args = arguments(__doc__, only=",".join(POSTERIORS), peers="stock NumPyro,nutpie", job="")
    if args.job:
        print(json.dumps(measure(*args.job.split(":"))))
    else:
        describe_machine()
        peers = args.peers.split(",") if args.peers else []
        header = ["posterior", *peers, "ssl_ppl", *(f"times {peer}" for peer in peers)]
        table(header, compare(args.only.split(","), [*peers, "ssl_ppl"]))
