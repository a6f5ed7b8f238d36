"""Closed-form updates, for each site whose prior is conjugate to the parameter that it feeds."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, random

from ssl_ppl.core import families
from ssl_ppl.core.contract.kernel import Mixture, Statistics
from ssl_ppl.core.programs.latent_sites import Role
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.inference.em import conditionals
from ssl_ppl.inference.em.conditionals import FullConditional
from ssl_ppl.inference.em.expansion import standardise_factors
from ssl_ppl.inference.energy import mixture_of

#: Parameters are updated in rounds, each at the new values of those before. The rest go first.
_ROUNDS = {"loadings": 1, "scale": 2, "scale_tril": 2, "noise": 2}
_OF_MIXTURE = ("weights", "table")


class _Parameter:
    """What the update of one site sees, all laid out like the parameter that the site feeds."""

    def __init__(self, name: str, role: Role, run: Run, anchor: Run, sums: Statistics) -> None:
        """`run` is at the latest values, and `anchor` where the statistics `sums` were taken."""
        self.owner, self.anchor = (owner_of(mixture_of(each), role) for each in (run, anchor))
        self.statistics: Any = sums if role.field in _OF_MIXTURE else sums.family
        for index in role.part:
            self.statistics = self.statistics[index]
        self.shape, self._prior = run.values[name].shape, families.unwrap(run.latent[name]["fn"])
        self.value = run.values[name].reshape(getattr(self.owner, role.field).shape)

    def prior(self, name: str) -> Array:
        """Give the parameter `name` of the site's prior."""
        value = jnp.asarray(getattr(self._prior, name), float)
        if isinstance(self._prior, dist.InverseWishart) and name == "concentration":
            value = value[..., None, None]
        return jnp.broadcast_to(value, self.shape).reshape(self.value.shape)

    def total(self, x: Array) -> Array:
        """Sum over the axes along which the parameter is shared."""
        shared = [axis for axis, length in enumerate(self.value.shape) if length == 1]
        return jnp.broadcast_arrays(x, self.value)[0].sum(shared, keepdims=True)


def _dirichlet(site: _Parameter, counts: Array) -> FullConditional:
    return conditionals.Dirichlet(site.total(counts) + site.prior("concentration"))


def _beta(site: _Parameter) -> FullConditional:
    count, ones = jnp.broadcast_arrays(site.statistics.mass, site.statistics.features[:, 0])
    return conditionals.Beta(
        site.total(ones) + site.prior("concentration1"),
        site.total(count - ones) + site.prior("concentration0"),
    )


def _gamma(site: _Parameter) -> FullConditional:
    count, events = jnp.broadcast_arrays(site.statistics.mass, site.statistics.features[:, 0])
    return conditionals.Gamma(
        site.total(events) + site.prior("concentration"), site.total(count) + site.prior("rate")
    )


def _normal(site: _Parameter, slope: Array, precision: Array) -> FullConditional:
    """Multiply a normal prior by a likelihood with this slope and precision at the value."""
    own = site.prior("scale") ** -2
    slope = site.total(slope) + own * (site.prior("loc") - site.value)
    return conditionals.IndependentNormal(site.value, slope, site.total(precision) + own)


def _joint_normal(site: _Parameter, slope: Array, precision: Array) -> FullConditional:
    """Do as `_normal` does, for a likelihood that ties the entries of the last axis together."""
    own = site.prior("scale") ** -2
    slope = site.total(slope) + own * (site.prior("loc") - site.value)
    precision = precision.sum(0, keepdims=True) if len(slope) == 1 else precision
    precision += own[..., None] * jnp.eye(own.shape[-1])
    return conditionals.JointNormal(site.value, slope, precision)


def _normal_mean(site: _Parameter) -> FullConditional:
    precision = site.owner.scale**-2
    return _normal(site, site.statistics.first * precision, site.statistics.mass * precision)


def _multivariate_mean(site: _Parameter) -> FullConditional:
    whiten = families.multivariate.invert_lower(site.owner.scale_tril)
    precision = whiten.mT @ whiten
    slope = (precision @ site.statistics.first[..., None])[..., 0]
    return _joint_normal(site, slope, site.statistics.mass[:, None, None] * precision)


def _factor_mean(site: _Parameter) -> FullConditional:
    slope, precision = site.owner.regression(site.statistics, site.anchor)
    return _normal(site, slope[..., 0], precision[..., 0, 0])


def _loadings(site: _Parameter) -> FullConditional:
    slope, precision = site.owner.regression(site.statistics, site.anchor)
    return _joint_normal(site, slope[..., 1:], precision[..., 1:, 1:])


def _inverse_gamma(site: _Parameter) -> FullConditional:
    squares = site.total(jnp.maximum(site.owner.squares(site.statistics, site.anchor), 0))
    count = site.total(site.statistics.mass)
    return conditionals.InverseGamma(
        site.prior("concentration") + count / 2, site.prior("rate") + squares / 2
    )


def _inverse_wishart(site: _Parameter) -> FullConditional:
    scatter = site.owner.scatter(site.statistics, site.anchor)
    count = site.statistics.mass.sum() if site.owner.is_tied else site.statistics.mass
    freedom = jnp.reshape(count, (-1, 1, 1)) + site.prior("concentration")[:, :1, :1]
    scale = site.prior("scale_matrix") + (scatter + scatter.mT) / 2
    return conditionals.InverseWishart(freedom, scale, site.value)


type _Update = Callable[[_Parameter], FullConditional]
#: (owner, parameter, how the site reaches it, prior) -> the site given all the others
_UPDATES: dict[tuple[type, str, str, type], _Update] = {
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
    return tuple(name for name, _, _ in _updates(program))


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


def owner_of(mixture: Mixture | None, role: Role) -> Any:
    """Find the mixture or the family that has the parameter of `role`."""
    assert mixture is not None
    owner: Any = mixture if role.field in _OF_MIXTURE else mixture.family
    for index in role.part:
        owner = owner.parts[index]
    return owner


def _updates(program: Program) -> Iterator[tuple[str, Role, _Update]]:
    for name, site in program.sites.items():
        if (role := site.role) is not None and role.field:
            key = type(owner_of(program.mixture, role)), role.field, role.link, site.prior
            if key in _UPDATES:
                yield name, role, _UPDATES[key]


def _visit(
    program: Program,
    values: Values,
    statistics: Statistics,
    data: Data,
    choose: Callable[[str, FullConditional], Array],
) -> Values:
    """Replace each conjugate site in turn by what `choose` takes from its full conditional."""
    anchor, values = run_at(program.model, data, values), dict(values)
    for turn in range(3):
        due = [each for each in _updates(program) if _ROUNDS.get(each[1].field, 0) == turn]
        run = run_at(program.model, data, values) if turn and due else anchor
        for name, role, conditional in due:
            site = _Parameter(name, role, run, anchor, statistics)
            values[name] = choose(name, conditional(site)).reshape(site.shape)
    return values


def _with_standard_factors(
    program: Program, values: Values, statistics: Statistics, data: Data
) -> Values:
    """Speed up each factor analyser whose components have means and loadings of their own."""
    names, values = {role: name for name, role, _ in _updates(program)}, dict(values)
    for role in names:
        if role.field != "loadings" or (of_mean := role._replace(field="loc")) not in names:
            continue
        run = run_at(program.model, data, values)
        mean, W = (_Parameter(names[r], r, run, run, statistics) for r in (of_mean, role))
        if mean.value.shape == W.value.shape[:2] == W.owner.shape:
            loc, scale = (jnp.dstack([mean.prior(p), W.prior(p)]) for p in ("loc", "scale"))
            joined = jnp.dstack([mean.value, W.value])
            joined = standardise_factors(joined, loc, scale, W.statistics.factors)
            values[names[of_mean]] = joined[..., 0].reshape(mean.shape)
            values[names[role]] = joined[..., 1:].reshape(W.shape)
    return values
