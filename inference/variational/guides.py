"""Variational families: Gaussians around the posterior mode, or the user's own NumPyro guide."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax, random
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, init_to_value
from numpyro.optim import SGD

from ssl_ppl.core.programs.tracing import Values, unvalidated
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.tiles import static
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.inference.curvature import Whitening
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence.approximation import DENSE_LIMIT
from ssl_ppl.inference.gaussian.modes import Modes

KINDS = ("mean-field", "low-rank", "full")


class Guide(Protocol):
    """A pytree, so that one compiled loop fits any of them."""

    def loss(self, parameters: Any, key: Array, batch: Data | None) -> Array:
        """An unbiased estimate of the negative ELBO, from `batch` or else from all the rows."""

    def draws(self, parameters: Any, key: Array, count: int) -> dict[str, Any]: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GaussianGuide:
    """It works in the geometry of the mode, so one step size suits every parameter."""

    energy: Energy
    geometry: Whitening
    at_mode: tuple[Any, Any]  #: the energy and its gradient there, from all the rows
    kind: str = static()

    @classmethod
    def start(cls, kind: str, landscape: Modes, rank: int) -> tuple["GaussianGuide", Any]:
        energy, mode = landscape.energy, landscape.modes[0]
        size = len(mode.vector)
        geometry = Whitening.diagonal(mode.vector, mode.scale)
        parameters = {"loc": np.zeros(size), "log_scale": np.zeros(size)}
        if kind == "low-rank":
            parameters["factor"] = np.random.default_rng(0).normal(0, 0.01, (size, min(rank, size)))
        if kind == "full":
            geometry = landscape.geometry(mode, DENSE_LIMIT)
            parameters["factor"] = np.zeros((size, size))
        return cls(energy, geometry, energy.value_and_grad(mode.vector), kind), parameters

    def loss(self, parameters: Any, key: Array, batch: Data | None) -> Array:
        energy = self.energy if batch is None else replace(self.energy, data=batch)
        with unvalidated():
            z = self._distribution(parameters).sample(key)
            # Holding the density's own parameters fixed makes the noise vanish at a perfect fit.
            log_q = self._distribution(lax.stop_gradient(parameters)).log_prob(z)
        pair = self.geometry(jnp.stack([z, 2 * parameters["loc"] - z]))
        loss = log_q + lax.map(energy, pair).mean() - self._log_volume()
        if batch is None:
            return loss
        # The batch's error at the mode is known, and most of its error nearby is the same.
        value, slope = jax.value_and_grad(energy)(self.geometry.centre)
        shift = pair.mean(0) - self.geometry.centre
        return loss + self.at_mode[0] - value + (self.at_mode[1] - slope) @ shift

    def draws(self, parameters: Any, key: Array, count: int) -> dict[str, Any]:
        noise = _sample(self, parameters, random.split(key, count))
        return self.energy.draws(np.asarray(noise)[None])

    def _log_volume(self) -> Array:
        return jnp.log(self.geometry.scale).sum() + jnp.log(self.geometry.gain).sum()

    def _distribution(self, parameters: Any) -> Any:
        loc, scale = parameters["loc"], jnp.exp(parameters["log_scale"])
        if self.kind == "mean-field":
            return dist.Normal(loc, scale).to_event(1)
        if self.kind == "low-rank":
            return dist.LowRankMultivariateNormal(loc, parameters["factor"], scale**2)
        unit = jnp.eye(len(loc)) + jnp.tril(parameters["factor"], -1) / len(loc) ** 0.5
        return dist.MultivariateNormal(loc, scale_tril=scale[:, None] * unit)


@jit
def _sample(guide: GaussianGuide, parameters: Any, keys: Array) -> Array:
    with unvalidated():
        return guide.geometry(jax.vmap(guide._distribution(parameters).sample)(keys))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnGuide:
    energy: Energy
    svi: Any = static()

    @classmethod
    def start(
        cls, guide: Any, energy: Energy, values: Values, key: Array
    ) -> tuple["OwnGuide", Any]:
        model = energy.program.model
        if isinstance(guide, type):
            guide = guide(model, init_loc_fn=init_to_value(values=dict(values)))
        svi = SVI(model, guide, SGD(0.0), Trace_ELBO())
        with unvalidated():
            state = svi.init(key, energy.data)
        return cls(energy, svi), svi.optim.get_params(state.optim_state)

    def loss(self, parameters: Any, key: Array, batch: Data | None) -> Array:
        svi, data = self.svi, self.energy.data if batch is None else batch
        with unvalidated():
            return svi.loss.loss(key, svi.constrain_fn(parameters), svi.model, svi.guide, data)

    def draws(self, parameters: Any, key: Array, count: int) -> dict[str, Any]:
        program, guide = self.energy.program, self.svi.guide

        def one(key: Array) -> dict[str, Array]:
            own = self.svi.constrain_fn(parameters)
            with handlers.seed(rng_seed=key), handlers.substitute(data=own):
                guided = handlers.trace(guide).get_trace(self.energy.data)
                replayed = handlers.replay(program.model, guided)
                trace = handlers.trace(replayed).get_trace(self.energy.data)
            return {name: trace[name]["value"] for name in (*program.sites, *program.reported)}

        with unvalidated():
            draws = jax.device_get(jit(partial(lax.map, one))(random.split(key, count)))
        return {name: draws[name][None] for name in (*program.sites, *program.reported)}
