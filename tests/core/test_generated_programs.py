"""Small random programs, against stock NumPyro with the likelihood written out by hand."""

from contextlib import ExitStack
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from cases import point
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jax import lax
from numpyro import handlers
from numpyro.infer.reparam import LocScaleReparam
from numpyro.infer.util import log_density

import ssl_ppl
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.energy import Energy

TRUTH = np.arange(40) % 2
X = np.random.default_rng(0).poisson(np.array([[2, 9], [11, 4]])[TRUTH]) + 1.0
Y = np.where(np.arange(40) < 8, TRUTH, -1)

PRIORS = {
    "normal": lambda: dist.Normal(6, 4),
    "gamma": lambda: dist.Gamma(3, 1),
    "log-normal": lambda: dist.LogNormal(np.array([1, 2]), 1),
    "truncated": lambda: dist.TruncatedNormal(5.0, 4.0, low=0.5, high=30.0),
}
LAYOUTS = {
    "as it is": lambda x: x,
    "transposed": jnp.transpose,
    "transposed by a reshape": lambda x: lax.reshape(x, (2, 2), (1, 0)),
    "flattened and back": lambda x: x.ravel().reshape(2, 2),
    "with a spare axis": lambda x: x[:, None].squeeze(1),
    "reversed": lambda x: x[:, ::-1],
}
COMPONENTS = {
    "normal": lambda x: dist.Normal(x, 3).to_event(1),
    "correlated": lambda x: dist.MultivariateNormal(x, np.array([[6.0, 1.0], [1.0, 7.0]])),
    "one mean for both columns": lambda x: dist.MultivariateNormal(x[:, :1], 9 * np.eye(2)),
    "poisson": lambda x: dist.Poisson(x).to_event(1),
    "negative binomial": lambda x: dist.NegativeBinomial2(x, 20).to_event(1),
    "own supports": lambda x: dist.TruncatedNormal(
        x, 3.0, low=np.array([[0.0, 2.5], [3.5, 0.0]])
    ).to_event(1),
}
AROUND_THE_PRIOR = {
    "nothing": ExitStack,
    "scale": lambda: handlers.scale(scale=30),
    "mask": lambda: handlers.mask(mask=jnp.array(False)),
    "scope": lambda: handlers.scope(prefix="inner"),
}


@dataclass(frozen=True)
class Recipe:
    prior: str
    axes: str
    handler: str
    layout: str
    components: str | None  # None for a diagnostic program
    weights: str
    power: float | None
    has_factor: bool

    def sites(self):
        prior = PRIORS[self.prior]()
        with AROUND_THE_PRIOR[self.handler]():
            if self.axes == "plates":
                with numpyro.plate("a", 2), numpyro.plate("b", 2):
                    x = numpyro.sample("x", prior)
            elif self.axes == "sample shape":
                x = numpyro.sample("x", prior.expand([2]), sample_shape=(2,))
            elif self.axes == "non-centred" and self.prior == "normal":
                with handlers.reparam(config={"x": LocScaleReparam(0)}):
                    x = numpyro.sample("x", prior.expand([2, 2]).to_event(2))
            else:
                x = numpyro.sample("x", prior.expand([2, 2]).to_event(2))
        if self.has_factor:
            numpyro.factor("pull", -jnp.sum((x[0] - x[1]) ** 2))
        known = {"weights": np.array([0.3, 0.7])} if self.weights == "conditioned" else {}
        with handlers.condition(data=known):
            weights = numpyro.sample("weights", dist.Dirichlet(np.array([2, 5])))
        return weights, LAYOUTS[self.layout](x)

    def around_the_rows(self):
        return ExitStack() if self.power is None else handlers.scale(scale=self.power)

    def __call__(self, data):
        weights, x = self.sites()
        with self.around_the_rows():
            if self.components is None:
                ssl_ppl.observe_labels(data, data.X @ x / 10 + jnp.log(weights))
            else:
                ssl_ppl.observe_mixture(data, weights, COMPONENTS[self.components](x))

    def by_hand(self):
        weights, x = self.sites()
        if self.components is None:
            log_joint = jax.nn.log_softmax(X @ x / 10 + jnp.log(weights))
        else:
            components = COMPONENTS[self.components](x)
            inside = components.support.check(X[:, None])
            log_joint = jnp.where(inside, components.log_prob(X[:, None]), -np.inf)
            log_joint += jnp.log(weights)
        allowed = (Y[:, None] < 0) | (Y[:, None] == np.arange(2))
        with self.around_the_rows():
            numpyro.factor("rows", jax.nn.logsumexp(log_joint, 1, where=allowed).sum())


def recipes(components):
    return st.builds(
        Recipe,
        st.sampled_from(list(PRIORS)),
        st.sampled_from(["event", "plates", "sample shape", "non-centred"]),
        st.sampled_from(list(AROUND_THE_PRIOR)),
        st.sampled_from(list(LAYOUTS)),
        st.sampled_from(components),
        st.sampled_from(["sampled", "conditioned"]),
        st.sampled_from([None, 0.2, 3]),
        st.booleans(),
    ).filter(lambda r: r.prior != "normal" or r.components not in ("poisson", "negative binomial"))


@settings(max_examples=40, phases=[Phase.generate])
@given(recipes([*COMPONENTS, None]))
def test_the_log_density_is_stock_numpyros(recipe):
    with full_precision(), numpyro.validation_enabled(False):
        data = ssl_ppl.Data.from_arrays(X, Y)
        energy = Energy.of(Program.of(recipe, data), data, jacobian=False)

        @jax.jit
        def both(vector):
            run = energy.run(vector)[0]
            ours = run.power * (run.observation.log_base() @ run.observation.data.weight) - energy(
                vector
            )
            return ours, log_density(recipe.by_hand, (), {}, run.values)[0]

        ours, stock = both(np.random.default_rng(0).normal(size=energy.program.size))
        is_rough = recipe.components == "negative binomial"  # JAX's betaln errs by up to 1e-6.
        np.testing.assert_allclose(ours, stock, rtol=1e-6 if is_rough else 1e-9)


@settings(max_examples=10, phases=[Phase.generate])
@given(recipes(list(COMPONENTS)))
def test_em_and_map_reach_one_mode_and_it_is_stock_numpyros(recipe):
    em = point(ssl_ppl.fit(recipe, X, Y, method="em", tol=1e-10))
    by_gradients = point(ssl_ppl.fit(recipe, X, Y, method="map", tol=1e-3))
    for name, value in em.items():
        np.testing.assert_allclose(value, by_gradients[name], atol=0.02)
    with full_precision(), numpyro.validation_enabled(False):
        slopes = jax.jit(jax.grad(lambda v: log_density(recipe.by_hand, (), {}, v)[0]))(em)
    slopes.pop("weights", None)  # On the simplex, its slopes are equal but not zero.
    assert max(np.abs(slope).max() for slope in slopes.values()) < 0.02
