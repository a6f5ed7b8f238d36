"""The conditional of each site whose prior is conjugate to the parameter that it feeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, random

from ssl_ppl.core import families
from ssl_ppl.core.contract.kernel import Mixture, Statistics
from ssl_ppl.core.programs.latent_sites import Role, Site
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.em import conditionals
from ssl_ppl.inference.em.conditionals import Conditional
from ssl_ppl.inference.em.expansion import standardise_factors
from ssl_ppl.inference.energy import mixture_of

#: Parameters that wait for a family's means, and see the new values of the earlier stages.
_STAGES = {"loadings": 1, "scale": 2, "scale_tril": 2, "noise": 2}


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


def _dirichlet(view: _View, counts: Array) -> Conditional:
    return conditionals.Dirichlet(view.total(counts) + view.prior("concentration"))


def _beta(view: _View) -> Conditional:
    count, ones = jnp.broadcast_arrays(view.statistics.mass, view.statistics.features[:, 0])
    return conditionals.Beta(
        view.total(ones) + view.prior("concentration1"),
        view.total(count - ones) + view.prior("concentration0"),
    )


def _gamma(view: _View) -> Conditional:
    count, events = jnp.broadcast_arrays(view.statistics.mass, view.statistics.features[:, 0])
    return conditionals.Gamma(
        view.total(events) + view.prior("concentration"), view.total(count) + view.prior("rate")
    )


def _normal(view: _View, slope: Array, precision: Array) -> Conditional:
    """A normal prior, times a likelihood with this slope and precision at the site's value."""
    own = view.prior("scale") ** -2
    slope = view.total(slope) + own * (view.prior("loc") - view.value)
    return conditionals.Normal(view.value, slope, view.total(precision) + own)


def _joint_normal(view: _View, slope: Array, precision: Array) -> Conditional:
    """The same, where the likelihood ties the entries along the last axis together."""
    own = view.prior("scale") ** -2
    slope = view.total(slope) + own * (view.prior("loc") - view.value)
    precision = precision.sum(0, keepdims=True) if len(slope) == 1 else precision
    precision += own[..., None] * jnp.eye(own.shape[-1])
    return conditionals.MultivariateNormal(view.value, slope, precision)


def _normal_mean(view: _View) -> Conditional:
    precision = view.owner.scale**-2
    return _normal(view, view.statistics.first * precision, view.statistics.mass * precision)


def _multivariate_mean(view: _View) -> Conditional:
    whiten = families.multivariate.invert_lower(view.owner.scale_tril)
    precision = whiten.mT @ whiten
    slope = (precision @ view.statistics.first[..., None])[..., 0]
    return _joint_normal(view, slope, view.statistics.mass[:, None, None] * precision)


def _factor_mean(view: _View) -> Conditional:
    slope, precision = view.owner.regression(view.statistics, view.anchor)
    return _normal(view, slope[..., 0], precision[..., 0, 0])


def _loadings(view: _View) -> Conditional:
    slope, precision = view.owner.regression(view.statistics, view.anchor)
    return _joint_normal(view, slope[..., 1:], precision[..., 1:, 1:])


def _inverse_gamma(view: _View) -> Conditional:
    squares = view.total(jnp.maximum(view.owner.squares(view.statistics, view.anchor), 0))
    count = view.total(view.statistics.mass)
    return conditionals.InverseGamma(
        view.prior("concentration") + count / 2, view.prior("rate") + squares / 2
    )


def _inverse_wishart(view: _View) -> Conditional:
    scatter = view.owner.scatter(view.statistics, view.anchor)
    count = view.statistics.mass.sum() if view.owner.is_tied else view.statistics.mass
    freedom = jnp.reshape(count, (-1, 1, 1)) + view.prior("concentration")[:, :1, :1]
    scale = view.prior("scale_matrix") + (scatter + scatter.mT) / 2
    return conditionals.InverseWishart(freedom, scale, view.value)


#: (owner, parameter, how the site reaches it, prior) -> the site given all the others
_UPDATES: dict[tuple[type, str, str, type], Callable[[_View], Conditional]] = {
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
    (families.LowRankNormal, "loc", "same", dist.Normal): _factor_mean,
    (families.LowRankNormal, "loadings", "same", dist.Normal): _loadings,
    (families.LowRankNormal, "noise", "same", dist.InverseGamma): _inverse_gamma,
}


def conjugate_sites(program: Program) -> tuple[str, ...]:
    return tuple(name for name, site in program.sites.items() if _update_for(program, site))


def update(program: Program, values: Values, statistics: Statistics, data: Data) -> Values:
    """Maximise EM's objective over each conjugate site: means first, then spreads about them."""
    if program.is_tempered:
        power = run_at(program.model, data, values).power
        statistics = jax.tree.map(lambda total: power * total, statistics)
    values = _visit(program, values, statistics, data, lambda _, given: given.mode())
    if len(conjugate_sites(program)) < len(program.sites):  # Their step needs the same factors.
        return values
    return _with_standard_factors(program, values, statistics, data)


def draw(
    program: Program, values: Values, statistics: Statistics, data: Data, key: Array
) -> Values:
    """Draw each conjugate site in the same order, given the statistics of drawn components."""
    keys = dict(zip(program.sites, random.split(key, len(program.sites)), strict=True))
    return _visit(program, values, statistics, data, lambda name, given: given.draw(keys[name]))


def _visit(
    program: Program,
    values: Values,
    statistics: Statistics,
    data: Data,
    choose: Callable[[str, Conditional], Array],
) -> Values:
    anchor, values = run_at(program.model, data, values), dict(values)
    roles = {name: program.sites[name].role for name in conjugate_sites(program)}
    stages = {name: _STAGES.get(role.field, 0) for name, role in roles.items() if role}
    for stage in sorted(set(stages.values())):
        latest = mixture_of(run_at(program.model, data, values) if stage else anchor)
        for name, site in program.sites.items():
            step, role = _update_for(program, site), site.role
            if step is None or role is None or stages[name] != stage:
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
            values[name] = choose(name, step(view)).reshape(site.shape)
    return values


def _with_standard_factors(
    program: Program, values: Values, statistics: Statistics, data: Data
) -> Values:
    """Speed up each factor analyser whose components have means and loadings of their own."""
    sites, values = program.sites, dict(values)
    by_role = {site.role: name for name, site in sites.items() if site.role}
    for role, name in by_role.items():
        if role.field != "loadings" or not (mean := by_role.get(role._replace(field="loc"))):
            continue
        owner = _owner(program.mixture, role)
        if owner.loc.shape == owner.loadings.shape[:2] == owner.shape:
            latent = run_at(program.model, data, values).latent
            shapes = {mean: (*owner.shape, 1), name: owner.loadings.shape}
            priors = [_prior_parameters(latent[n]["fn"], sites[n], s) for n, s in shapes.items()]
            loc, scale = (jnp.concatenate([get(p) for get in priors], -1) for p in ("loc", "scale"))
            joined = jnp.concatenate([values[n].reshape(s) for n, s in shapes.items()], -1)
            joined = standardise_factors(joined, loc, scale, _statistics(statistics, role).factors)
            values[mean] = joined[..., 0].reshape(sites[mean].shape)
            values[name] = joined[..., 1:].reshape(sites[name].shape)
    return values


def _update_for(program: Program, site: Site) -> Callable[[_View], Conditional] | None:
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
        value = jnp.asarray(getattr(families.unwrap(prior), name), float)
        if site.prior is dist.InverseWishart and name == "concentration":
            value = value[..., None, None]
        return jnp.broadcast_to(value, site.shape).reshape(shape)

    return parameter
