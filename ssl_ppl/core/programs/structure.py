"""The structure of a program: what each of its parts depends on, read from one trace."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PyTree
from numpyro.distributions import biject_to
from numpyro.primitives import Message

from ssl_ppl.core.contract.observations import (
    LabelObservation,
    MixtureObservation,
    TargetObservation,
)
from ssl_ppl.core.contract.row_terms import ByRow
from ssl_ppl.core.contract.sites import COEFFICIENTS
from ssl_ppl.core.families.generic import bounds_of
from ssl_ppl.core.programs import dataflow
from ssl_ppl.core.programs.latent_sites import Role, Site
from ssl_ppl.core.programs.parameters import Point
from ssl_ppl.core.programs.scale_sites import Dependence, scaling_sites, scalings
from ssl_ppl.core.programs.tracing import Run, run_anywhere, run_at
from ssl_ppl.core.rows.data import Data, ModelLike

_ROWS = " rows"  # It marks the rows as a source, and no site has this name.


class _Parts(NamedTuple):
    """The parts of a run that are analysed. The leaves are arrays, or else descriptions of them."""

    terms: PyTree  #: the log density of each site but the observation
    power: PyTree  #: that of the likelihood
    deterministic: PyTree
    supports: PyTree  #: a point in the support of each latent site
    starts: PyTree  #: the starting value of each parameter
    mixture: PyTree = None
    bounds: PyTree = None  #: those of the support of the components
    labels: PyTree = None  #: all that the likelihood of a diagnostic program reads
    design: PyTree = None
    inputs: PyTree = None  #: each row's log density under a model of the inputs alone


class Structure:
    """A program's trace, from its sites and its data to its `_Parts`, and what that shows."""

    def __init__(self, model: ModelLike, data: Data) -> None:
        jax.eval_shape(lambda data: self._discover(model, data), data)
        if not self.sites:
            raise ValueError("The program samples no parameter, so there is nothing to fit.")
        real = jax.dtypes.canonicalize_dtype(float)
        values = {n: jax.ShapeDtypeStruct(site.shape, real) for n, site in self.sites.items()}
        trace = jax.make_jaxpr(lambda v, d: _parts(run_at(model, d, v)), return_shape=True)
        self.traced, self.shapes = trace(values, data)
        paths = [path for path, _ in jax.tree.leaves_with_path(data)]
        #: For each input of the trace, its site, or `_ROWS`, or None for a constant.
        self._inputs = [*sorted(values), *map(_row_tag, paths)]
        self._extras = [*(None for _ in values), *map(_extra, paths)]
        self._origins = self._as_parts(dataflow.origins(self.traced.jaxpr, self._inputs))

    def _discover(self, model: ModelLike, data: Data) -> None:
        """Note what a first run shows, before the shapes of the sites are known."""
        run = run_anywhere(model, data)
        self.sites = {name: Site.of(site) for name, site in run.latent.items()}
        kinds = {name: site.get("infer", {}).get("pool") for name, site in run.sites.items()}
        self.pool_terms = {name: kind for name, kind in kinds.items() if kind}
        self.has_own_labels = run.observation.log_label is not None
        self.is_tempered = not isinstance(run.power, float)
        seen, given = (map(id, jax.tree.leaves(d.aligned())) for d in (run.observation.data, data))
        self._observes_given_data = [*seen] == [*given]

    def _as_parts(self, outputs: Sequence[object]) -> _Parts:
        return jax.tree.unflatten(jax.tree.structure(self.shapes), outputs)

    def reported(self) -> tuple[str, ...]:
        """The deterministic sites that do not depend on the rows."""
        return tuple(n for n, x in self._origins.deterministic.items() if _ROWS not in x.sources)

    def index_limits(self) -> dict[str, int]:
        """For each extra that indexes an array, the length that its values must stay under."""
        return dataflow.index_limits(self.traced.jaxpr, self._extras)

    def roles(self) -> dict[str, Role]:
        """The sites that feed one parameter of the mixture directly, and feed nothing else."""
        parameters, terms = _leaves(self._origins.mixture), self._origins.terms
        uses = [name for _, origin in parameters for name in origin.sources]
        uses += [name for own, origin in terms.items() for name in origin.sources - {own}]
        roles = {}
        for path, origin in parameters:
            if origin.link is not None and uses.count(name := min(origin.sources)) == 1:
                part = tuple(key.idx for key in path if hasattr(key, "idx"))
                roles[name] = Role(part, getattr(path[-1], "name", ""), origin.link)
        return {name: role for name, role in roles.items() if self.sites[name].is_plain}

    def strengths(self) -> tuple[str, ...]:
        """The sites that scale others, but for those that a sum over the pool determines."""
        on_pool = [self._origins.terms[name] for name in self.pool_terms]
        pinned = _sources([self._origins.mixture, self._origins.inputs, on_pool])
        scales = self._scales() - pinned
        found = tuple(
            name
            for name, site in self.sites.items()
            if (name in scales if site.is_strength is None else site.is_strength)
        )
        return found if len(found) < len(self.sites) else ()  # Some site must be left to scale.

    def is_gaussian_given(self, strengths: Collection[str]) -> bool:
        """Whether the other sites are the coefficients of `observe_features`, left as they are."""
        if self.pool_terms or self.is_tempered or not self._observes_given_data:
            return False
        if self._origins.design is None or set(self.sites) - set(strengths) != {COEFFICIENTS}:
            return False
        others = [origin for name, origin in self._origins.terms.items() if name != COEFFICIENTS]
        return self.sites[COEFFICIENTS].is_plain and COEFFICIENTS not in _sources(others)

    def has_other_terms(self) -> bool:
        return not all(n in self.sites and self.sites[n].is_plain for n in self._origins.terms)

    def faults(self) -> Iterator[str]:
        """Give each reason why no back end can fit the program, as a message for its author."""
        readers = [
            f"Site '{name}'"
            for name, origin in self._origins.terms.items()
            if _ROWS in origin.sources and name not in self.pool_terms
        ]
        mixture = self._origins.mixture
        shared = mixture and (mixture.weights, mixture.table, mixture.family)
        for reader in readers + ["The mixture"] * (_ROWS in _sources(shared)):
            yield (
                f"{reader} depends on the rows of the batch, which are padded and change between "
                "fitting and prediction. Take column means and scales from data.summary. Give the "
                "rows' likelihood to the observation site, with a row axis on whatever differs by "
                "row, and add terms on unlabelled rows with ssl_ppl.pool_factor."
            )
        if _sources(self._origins.power) or self.shapes.power.shape:
            yield (
                "The handlers.scale around the observation site must be one constant number, "
                "because that site stands for all the rows. To weigh rows, pass sample_weight=."
            )
        for name in sorted(_sources(self._origins.bounds) - {_ROWS}):
            yield (
                f"The support of the components moves with the site '{name}'. The likelihood then "
                "jumps at each row, which no back end can follow. Give the bounds as constants."
            )
        if self.shapes.mixture is not None and not self._observes_given_data:
            yield (  # EM sweeps the rows without running the program.
                "observe_mixture must get the program's own data, with its rows, labels and "
                "weights unchanged. Transform X before the fit, or pass sample_weight=."
            )

    def _scales(self) -> set[str]:
        """The sites that scale another, in a product or by setting the bounds of its support."""
        sizes = {name: site.size for name, site in self.sites.items()}
        bounded = [name for name, site in self.sites.items() if site.support != "real"]
        inputs = [
            Dependence.of_site(name, name in bounded)
            if name in self.sites
            else Dependence(reads_rows=name == _ROWS)
            for name in self._inputs
        ]
        outputs, pairs = scalings(self.traced.jaxpr, inputs)
        pairs = {pair for pair in pairs if not self.sites[pair[1]].is_parameter}
        in_supports = (own.factors for own in self._as_parts(outputs).supports.values())
        return scaling_sites(pairs, sizes, bounded).union(*in_supports)


def _parts(run: Run) -> _Parts:
    supports = {name: _inside(site) for name, site in run.latent.items()}
    starts = {n: site["fn"].start for n, site in run.latent.items() if type(site["fn"]) is Point}
    parts = partial(_Parts, run.terms(), run.power, run.deterministic, supports, starts)
    match observed := run.observation:
        case MixtureObservation():
            whole = observed.with_terms(observed.row_terms and ByRow(observed.row_terms))
            bounds = observed.given and bounds_of(observed.given.components)
            return parts(mixture=whole.mixture, bounds=bounds)
        case LabelObservation():
            labels = [observed.logits, observed.views, observed.log_label, observed.data.aligned()]
        case TargetObservation():
            labels = [observed.label_log_probs(), observed.data.aligned()]
        case _:
            return parts(inputs=observed.input_log_probs())
    return parts(labels=labels, design=observed.design)


def _inside(site: Message) -> jax.Array:
    """A point of a site's support, whose trace shows which sites set the bounds."""
    transform = biject_to(site["fn"].support)
    return transform(jnp.zeros(transform.inverse_shape(site["value"].shape)))


def _row_tag(path: tuple[jax.tree_util.GetAttrKey, ...]) -> str | None:
    return None if path[0].name in ("summary", "target_summary", "state") else _ROWS


def _extra(path: tuple[Any, ...]) -> str | None:
    return path[1].key if path[0].name == "extras" else None


def _leaves(origins: PyTree) -> list[tuple[tuple[object, ...], dataflow.Origin]]:
    return jax.tree.leaves_with_path(origins, lambda node: isinstance(node, dataflow.Origin))


def _sources(origins: PyTree) -> set[str]:
    return {source for _, origin in _leaves(origins) for source in origin.sources}
