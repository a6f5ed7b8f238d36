"""Run a program at chosen parameter values."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to

from ssl_ppl.core.data import Data
from ssl_ppl.core.model import ModelLike
from ssl_ppl.core.observations import Observation
from ssl_ppl.core.sites import SITE

Values: TypeAlias = Mapping[str, Any]

_validation_lock = threading.RLock()


@contextmanager
def unvalidated() -> Iterator[None]:
    """Trace without NumPyro's support checks, which would run at every step.

    NumPyro's switch is global, so threads take turns.
    """
    with _validation_lock, numpyro.validation_enabled(False):
        yield


class Run(NamedTuple):
    """One execution of a program."""

    sites: dict[str, Any]  #: NumPyro's trace, without the observation site
    observation: Observation

    @classmethod
    def of(cls, trace: Mapping[str, Any]) -> "Run":
        sites = dict(trace)
        if not isinstance(observation := sites.pop(SITE, {}).get("fn"), Observation):
            raise ValueError(
                "The program must end in ssl_ppl.observe_mixture or ssl_ppl.observe_labels."
            )
        return cls(sites, observation)

    @property
    def latent(self) -> dict[str, Any]:
        return {
            name: site
            for name, site in self.sites.items()
            if site["type"] == "sample" and not site["is_observed"]
        }

    @property
    def values(self) -> dict[str, Array]:
        return {name: site["value"] for name, site in self.latent.items()}

    @property
    def deterministic(self) -> dict[str, Array]:
        return {
            n: site["value"] for n, site in self.sites.items() if site["type"] == "deterministic"
        }

    def terms(self) -> dict[str, Array]:
        """The log density of each site but the observation: priors and factors."""
        with unvalidated():
            return {
                name: jnp.sum(site["fn"].log_prob(site["value"]) * _scale(site))
                for name, site in self.sites.items()
                if site["type"] == "sample"
            }

    def log_prior(self) -> Array:
        return sum(self.terms().values(), jnp.zeros(()))


def run(model: ModelLike, data: Data, choose: Callable[[str, Any], Any]) -> Run:
    """Run `model`, with `choose(name, prior)` giving the value of each latent site."""

    def substitute(site: dict[str, Any]) -> Any:
        name = site["name"]
        if site["type"] == "param":
            raise ValueError(f"Site '{name}' is a numpyro.param. Sample it from a prior instead.")
        if site["type"] != "sample" or site["is_observed"]:
            return None
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"Site '{name}' is a discrete latent variable. Classes and components are summed "
                "out by observe_mixture; every sampled site must be continuous."
            )
        prior, shape = site["fn"], site["kwargs"].get("sample_shape", ())
        return choose(name, prior.expand_by(shape) if shape else prior)

    with unvalidated(), handlers.trace() as trace, handlers.substitute(substitute_fn=substitute):
        model(data)
    return Run.of(trace)


def run_at(model: ModelLike, data: Data, values: Values) -> Run:
    return run(model, data, lambda name, _: values[name])


def run_free(model: ModelLike, data: Data, free: Values, fixed: Values) -> tuple[Run, Array]:
    """Run with some sites in unconstrained coordinates; also give their log Jacobian."""
    jacobians = [jnp.zeros(())]

    def choose(name: str, prior: Any) -> Array:
        if name not in free:
            return fixed[name]
        transform = biject_to(prior.support)
        value = transform(free[name])
        jacobians.append(jnp.sum(transform.log_abs_det_jacobian(free[name], value)))
        return value

    return run(model, data, choose), sum(jacobians[1:], jacobians[0])


def unconstrained(model: ModelLike, data: Data, values: Values) -> dict[str, Array]:
    """Each site's unconstrained coordinates. A value on a boundary moves just inside."""
    latent = run_at(model, data, values).latent
    free = {name: biject_to(site["fn"].support).inv(values[name]) for name, site in latent.items()}
    return {name: jnp.nan_to_num(x, posinf=30, neginf=-30) for name, x in free.items()}


def _scale(site: dict[str, Any]) -> Any:
    return 1.0 if site["scale"] is None else site["scale"]
