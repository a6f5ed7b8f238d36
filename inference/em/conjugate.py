"""Closed-form updates, for each site whose prior is conjugate to the parameter that it feeds."""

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
from ssl_ppl.inference.em.conditionals import FullConditional
from ssl_ppl.inference.em.expansion import standardise_factors
from ssl_ppl.inference.energy import mixture_of

#: Sites are updated in rounds, and see the new values of earlier rounds. Others are in round 0.
_ROUNDS = {"loadings": 1, "scale": 2, "scale_tril": 2, "noise": 2}


class _Parameter(NamedTuple):
    """What the update of one site sees. All of it is laid out like the parameter that it feeds."""

    owner: Any  #: the mixture or family that has the parameter, at the latest values
    anchor: Any  #: the same, where the statistics were taken
    statistics: Any  #: those of the owner
    value: Array
    prior: Callable[[str], Array]  #: gives a parameter of the site's prior by name

    def total(self, x: Array) -> Array:
        """Sum over the axes along which the parameter is shared."""
        shared = [axis for axis, length in enumerate(self.value.shape) if length == 1]
        return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, self.value.shape)).sum(
            shared, keepdims=True
        )


def _dirichlet(parameter: _Parameter, counts: Array) -> FullConditional:
    return conditionals.Dirichlet(parameter.total(counts) + parameter.prior("concentration"))


def _beta(parameter: _Parameter) -> FullConditional:
    count, ones = jnp.broadcast_arrays(
        parameter.statistics.mass, parameter.statistics.features[:, 0]
    )
    return conditionals.Beta(
        parameter.total(ones) + parameter.prior("concentration1"),
        parameter.total(count - ones) + parameter.prior("concentration0"),
    )


def _gamma(parameter: _Parameter) -> FullConditional:
    count, events = jnp.broadcast_arrays(
        parameter.statistics.mass, parameter.statistics.features[:, 0]
    )
    return conditionals.Gamma(
        parameter.total(events) + parameter.prior("concentration"),
        parameter.total(count) + parameter.prior("rate"),
    )


def _normal(parameter: _Parameter, slope: Array, precision: Array) -> FullConditional:
    """Multiply a normal prior by a likelihood with this slope and precision at the value."""
    own = parameter.prior("scale") ** -2
    slope = parameter.total(slope) + own * (parameter.prior("loc") - parameter.value)
    return conditionals.Normal(parameter.value, slope, parameter.total(precision) + own)


def _joint_normal(parameter: _Parameter, slope: Array, precision: Array) -> FullConditional:
    """Do as `_normal` does, for a likelihood that ties the entries of the last axis together."""
    own = parameter.prior("scale") ** -2
    slope = parameter.total(slope) + own * (parameter.prior("loc") - parameter.value)
    precision = precision.sum(0, keepdims=True) if len(slope) == 1 else precision
    precision += own[..., None] * jnp.eye(own.shape[-1])
    return conditionals.MultivariateNormal(parameter.value, slope, precision)


def _normal_mean(parameter: _Parameter) -> FullConditional:
    precision = parameter.owner.scale**-2
    return _normal(
        parameter, parameter.statistics.first * precision, parameter.statistics.mass * precision
    )


def _multivariate_mean(parameter: _Parameter) -> FullConditional:
    whiten = families.multivariate.invert_lower(parameter.owner.scale_tril)
    precision = whiten.mT @ whiten
    slope = (precision @ parameter.statistics.first[..., None])[..., 0]
    return _joint_normal(parameter, slope, parameter.statistics.mass[:, None, None] * precision)


def _factor_mean(parameter: _Parameter) -> FullConditional:
    slope, precision = parameter.owner.regression(parameter.statistics, parameter.anchor)
    return _normal(parameter, slope[..., 0], precision[..., 0, 0])


def _loadings(parameter: _Parameter) -> FullConditional:
    slope, precision = parameter.owner.regression(parameter.statistics, parameter.anchor)
    return _joint_normal(parameter, slope[..., 1:], precision[..., 1:, 1:])


def _inverse_gamma(parameter: _Parameter) -> FullConditional:
    squares = parameter.total(
        jnp.maximum(parameter.owner.squares(parameter.statistics, parameter.anchor), 0)
    )
    count = parameter.total(parameter.statistics.mass)
    return conditionals.InverseGamma(
        parameter.prior("concentration") + count / 2, parameter.prior("rate") + squares / 2
    )


def _inverse_wishart(parameter: _Parameter) -> FullConditional:
    scatter = parameter.owner.scatter(parameter.statistics, parameter.anchor)
    count = (
        parameter.statistics.mass.sum() if parameter.owner.is_tied else parameter.statistics.mass
    )
    freedom = jnp.reshape(count, (-1, 1, 1)) + parameter.prior("concentration")[:, :1, :1]
    scale = parameter.prior("scale_matrix") + (scatter + scatter.mT) / 2
    return conditionals.InverseWishart(freedom, scale, parameter.value)


#: (owner, parameter, how the site reaches it, prior) -> the site given all the others
_UPDATES: dict[tuple[type, str, str, type], Callable[[_Parameter], FullConditional]] = {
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
    """Name the sites that have a closed-form update."""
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
    choose: Callable[[str, FullConditional], Array],
) -> Values:
    """Replace each conjugate site in turn by what `choose` takes from its full conditional."""
    anchor, values = run_at(program.model, data, values), dict(values)
    roles = {name: program.sites[name].role for name in conjugate_sites(program)}
    rounds = {name: _ROUNDS.get(role.field, 0) for name, role in roles.items() if role}
    for turn in sorted(set(rounds.values())):
        latest = mixture_of(run_at(program.model, data, values) if turn else anchor)
        for name, site in program.sites.items():
            step, role = _update_for(program, site), site.role
            if step is None or role is None or rounds[name] != turn:
                continue
            owner = owner_of(latest, role)
            shape = getattr(owner, role.field).shape
            parameter = _Parameter(
                owner,
                owner_of(mixture_of(anchor), role),
                _statistics(statistics, role),
                values[name].reshape(shape),
                _prior_parameters(anchor.latent[name]["fn"], site, shape),
            )
            values[name] = choose(name, step(parameter)).reshape(site.shape)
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
        owner = owner_of(program.mixture, role)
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


def _update_for(program: Program, site: Site) -> Callable[[_Parameter], FullConditional] | None:
    if (role := site.role) is None or not role.field:
        return None
    return _UPDATES.get((type(owner_of(program.mixture, role)), role.field, role.link, site.prior))


def owner_of(mixture: Mixture | None, role: Role) -> Any:
    """Find the mixture or the family that has the parameter of `role`."""
    assert mixture is not None
    owner: Any = mixture if role.field in ("weights", "table") else mixture.family
    for index in role.part:
        owner = owner.parts[index]
    return owner


def _statistics(statistics: Statistics, role: Role) -> Any:
    own = statistics if role.field in ("weights", "table") else statistics.family
    for index in role.part:
        own = own[index]
    return own


def _prior_parameters(
    prior: dist.Distribution, site: Site, shape: tuple[int, ...]
) -> Callable[[str], Array]:
    def parameter(name: str) -> Array:
        value = jnp.asarray(getattr(families.unwrap(prior), name), float)
        if site.prior is dist.InverseWishart and name == "concentration":
            value = value[..., None, None]
        return jnp.broadcast_to(value, site.shape).reshape(shape)

    return parameter
