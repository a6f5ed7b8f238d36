"""Closed-form M-steps, for each site whose prior is conjugate to the parameter that it feeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from ssl_ppl.core import families
from ssl_ppl.core.data import Data
from ssl_ppl.core.kernel import Mixture, Statistics
from ssl_ppl.core.program import Program, Role, Site
from ssl_ppl.core.tracing import Values, run_at
from ssl_ppl.inference.energy import mixture_of

_FLOOR = 1e-12  # A mode on the boundary stops here, where every density is still finite.


class _View(NamedTuple):
    """What one update sees. All of it is laid out like the parameter being updated."""

    owner: Any  #: the mixture or family that has the parameter, at the latest values
    anchor: Any  #: the same, where the statistics were taken
    statistics: Any
    value: Array
    prior: Callable[[str], Array]

    def total(self, x: Array) -> Array:
        """Sum over the axes along which the parameter is shared."""
        shared = [axis for axis, length in enumerate(self.value.shape) if length == 1]
        return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, self.value.shape)).sum(
            shared, keepdims=True
        )


def _dirichlet(view: _View, counts: Array) -> Array:
    mass = jnp.maximum(view.total(counts) + view.prior("concentration") - 1, _FLOOR)
    return mass / mass.sum(-1, keepdims=True)


def _beta(view: _View) -> Array:
    count, ones = jnp.broadcast_arrays(view.statistics.mass, view.statistics.features[:, 0])
    yes = jnp.maximum(view.total(ones) + view.prior("concentration1") - 1, _FLOOR)
    no = jnp.maximum(view.total(count - ones) + view.prior("concentration0") - 1, _FLOOR)
    return jnp.minimum(yes / (yes + no), 1 - _FLOOR)


def _gamma(view: _View) -> Array:
    count, events = jnp.broadcast_arrays(view.statistics.mass, view.statistics.features[:, 0])
    shape = jnp.maximum(view.total(events) + view.prior("concentration") - 1, _FLOOR)
    return shape / (view.total(count) + view.prior("rate"))


def _normal_mean(view: _View) -> Array:
    precision, own = view.owner.scale**-2, view.prior("scale") ** -2
    pull = view.total(view.statistics.first * precision) + own * (view.prior("loc") - view.value)
    return view.value + pull / (view.total(view.statistics.mass * precision) + own)


def _multivariate_mean(view: _View) -> Array:
    whiten = families.multivariate.invert_lower(view.owner.scale_tril)
    precision, own = whiten.mT @ whiten, view.prior("scale") ** -2
    pull = view.total((precision @ view.statistics.first[..., None])[..., 0])
    pull += own * (view.prior("loc") - view.value)
    stiffness = view.statistics.mass[:, None, None] * precision
    stiffness = stiffness.sum(0, keepdims=True) if len(pull) == 1 else stiffness
    stiffness += own[..., None] * jnp.eye(own.shape[-1])
    return view.value + jnp.linalg.solve(stiffness, pull[..., None])[..., 0]


def _inverse_gamma(view: _View) -> Array:
    squares = view.total(jnp.maximum(view.owner.squares(view.statistics, view.anchor), 0))
    count = view.total(view.statistics.mass)
    return (view.prior("rate") + squares / 2) / (view.prior("concentration") + 1 + count / 2)


def _inverse_wishart(view: _View) -> Array:
    scatter = view.owner.scatter(view.statistics, view.anchor)
    count = view.statistics.mass.sum() if view.owner.is_tied else view.statistics.mass
    freedom = jnp.reshape(count, (-1, 1, 1)) + view.prior("concentration") + scatter.shape[-1] + 1
    covariance = (view.prior("scale_matrix") + (scatter + scatter.mT) / 2) / freedom
    # Statistics taken very far from a component's rows can be indefinite. The next are not.
    definite = jnp.isfinite(jnp.linalg.cholesky(covariance)).all((1, 2), keepdims=True)
    return jnp.where(definite, covariance, view.value)


#: (owner, parameter, how the site reaches it, prior) -> the site's mode given all the others
_UPDATES: dict[tuple[type, str, str, type], Callable[[_View], Array]] = {
    (Mixture, "weights", "same", dist.Dirichlet): lambda v: _dirichlet(v, v.statistics.counts),
    (Mixture, "table", "same", dist.Dirichlet): lambda v: _dirichlet(v, v.statistics.table),
    (families.Multinomial, "probs", "same", dist.Dirichlet): lambda v: _dirichlet(v, v.statistics),
    (families.Categorical, "probs", "same", dist.Dirichlet): lambda v: _dirichlet(v, v.statistics),
    (families.Bernoulli, "probs", "same", dist.Beta): _beta,
    (families.Poisson, "rate", "same", dist.Gamma): _gamma,
    (families.Normal, "loc", "same", dist.Normal): _normal_mean,
    (families.Normal, "scale", "sqrt", dist.InverseGamma): _inverse_gamma,
    (families.MultivariateNormal, "loc", "same", dist.Normal): _multivariate_mean,
    (families.MultivariateNormal, "scale_tril", "cholesky", dist.InverseWishart): _inverse_wishart,
}


def conjugate_sites(program: Program) -> tuple[str, ...]:
    return tuple(name for name, site in program.sites.items() if _update_for(program, site))


def update(program: Program, values: Values, statistics: Statistics, data: Data) -> Values:
    """Maximise EM's objective over each conjugate site: means first, then spreads about them."""
    anchor, values = run_at(program.model, data, values), dict(values)
    for spreads in (False, True):
        latest = mixture_of(run_at(program.model, data, values) if spreads else anchor)
        for name, site in program.sites.items():
            step, role = _update_for(program, site), site.role
            if step is None or role is None or spreads != (role.link != "same"):
                continue
            owner = _owner(latest, role)
            shape = getattr(owner, role.field).shape
            view = _View(
                owner,
                _owner(mixture_of(anchor), role),
                _statistics(statistics, role),
                values[name].reshape(shape),
                _prior_parameters(anchor.latent[name]["fn"], site, shape),
            )
            values[name] = step(view).reshape(site.shape)
    return values


def _update_for(program: Program, site: Site) -> Callable[[_View], Array] | None:
    if (role := site.role) is None or not role.field:
        return None
    return _UPDATES.get((type(_owner(program.mixture, role)), role.field, role.link, site.prior))


def _owner(mixture: Any, role: Role) -> Any:
    owner = mixture if role.field in ("weights", "table") else mixture.family
    for index in role.part:
        owner = owner.parts[index]
    return owner


def _statistics(statistics: Statistics, role: Role) -> Any:
    own = statistics if role.field in ("weights", "table") else statistics.family
    for index in role.part:
        own = own[index]
    return own


def _prior_parameters(prior: Any, site: Site, shape: tuple[int, ...]) -> Callable[[str], Array]:
    def parameter(name: str) -> Array:
        value = jnp.asarray(getattr(families.unwrap(prior), name))
        if site.prior is dist.InverseWishart and name == "concentration":
            value = value[..., None, None]
        return jnp.broadcast_to(value, site.shape).reshape(shape)

    return parameter
