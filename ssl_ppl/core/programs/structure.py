"""The structure of a program: what each of its parts depends on, read from one trace."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from numpyro.distributions import biject_to

from ssl_ppl.core.contract.observations import (
    LabelObservation,
    MixtureObservation,
    TargetObservation,
)
from ssl_ppl.core.contract.sites import COEFFICIENTS
from ssl_ppl.core.families.generic import bounds_of
from ssl_ppl.core.programs import dataflow, scale_sites
from ssl_ppl.core.programs.latent_sites import Role, Site
from ssl_ppl.core.programs.tracing import Run, run_at
from ssl_ppl.core.rows.data import Data, ModelLike

_ROWS = " rows"  # No site has this name.


@dataclass(frozen=True)
class Structure:
    sites: dict[str, Site]
    pool_terms: Collection[str]
    traced: Any  #: the jaxpr from the sites and the data to `_parts`
    inputs: list[str | None]  #: of each of its inputs: the site, `_ROWS`, or None for a constant
    shapes: dict[str, Any]  #: of the parts
    origins: dict[str, Any]  #: of the parts

    @classmethod
    def of(
        cls, model: ModelLike, data: Data, sites: dict[str, Site], pool_terms: Collection[str]
    ) -> "Structure":
        values = {name: jax.ShapeDtypeStruct(site.shape, float) for name, site in sites.items()}
        traced, shapes = jax.make_jaxpr(
            lambda values, data: _parts(run_at(model, data, values)), return_shape=True
        )(values, data)
        inputs = [*sorted(values), *(_row_tag(p) for p, _ in jax.tree.leaves_with_path(data))]
        origins = jax.tree.unflatten(jax.tree.structure(shapes), dataflow.origins(traced, inputs))
        return cls(sites, pool_terms, traced, inputs, shapes, origins)

    def reported(self) -> tuple[str, ...]:
        """The deterministic sites that do not depend on the rows."""
        found = self.origins["deterministic"]
        return tuple(name for name, origin in found.items() if _ROWS not in origin.sources)

    def roles(self) -> dict[str, Role]:
        parameters, terms = _leaves(self.origins["mixture"]), self.origins["terms"]
        uses = [name for _, origin in parameters for name in origin.sources]
        uses += [name for own, origin in terms.items() for name in origin.sources - {own}]
        roles = {}
        for path, origin in parameters:
            if origin.link is not None and uses.count(name := min(origin.sources)) == 1:
                part = tuple(key.idx for key in path if hasattr(key, "idx"))
                roles[name] = Role(part, getattr(path[-1], "name", ""), origin.link)
        return {name: role for name, role in roles.items() if self.sites[name].is_plain}

    def strengths(self) -> tuple[str, ...]:
        """A sum over the pool pins a scale down by itself. And some site must be left to scale."""
        on_pool = [self.origins["terms"][name] for name in self.pool_terms]
        pinned = _sources([self.origins["mixture"], self.origins["inputs"], on_pool])
        scales = self._scales() - pinned
        found = tuple(
            name
            for name, site in self.sites.items()
            if (name in scales if site.is_strength is None else site.is_strength)
        )
        return found if len(found) < len(self.sites) else ()

    def is_gaussian_given(self, strengths: Collection[str]) -> bool:
        """Whether the other sites are the coefficients of `observe_features`, left as they are."""
        if self.origins["design"] is None or set(self.sites) - set(strengths) != {COEFFICIENTS}:
            return False
        others = [origin for name, origin in self.origins["terms"].items() if name != COEFFICIENTS]
        return self.sites[COEFFICIENTS].is_plain and COEFFICIENTS not in _sources(others)

    def has_other_terms(self) -> bool:
        return not all(n in self.sites and self.sites[n].is_plain for n in self.origins["terms"])

    def faults(self) -> Iterator[str]:
        """Why no back end can fit the program, in words."""
        readers = [
            f"Site '{name}'"
            for name, origin in self.origins["terms"].items()
            if _ROWS in origin.sources and name not in self.pool_terms
        ]
        for reader in readers + ["The mixture"] * (_ROWS in _sources(self.origins["mixture"])):
            yield (
                f"{reader} depends on the rows of the batch, which are padded and change between "
                "fitting and prediction. Take column means and scales from data.summary, and add "
                "terms on unlabelled rows with ssl_ppl.pool_factor."
            )
        if _sources(self.origins["power"]) or self.shapes["power"].shape:
            yield (
                "The handlers.scale around the observation site must be one constant number, "
                "because that site stands for all the rows. To weigh rows, pass sample_weight=."
            )
        for name in sorted(_sources(self.origins["bounds"]) - {_ROWS}):
            yield (
                f"The support of the components moves with the site '{name}'. The likelihood then "
                "jumps at each row, which no back end can follow. Give the bounds as constants."
            )

    def _scales(self) -> set[str]:
        """The sites that scale another, in a product or by setting the bounds of its support."""
        sizes = {name: site.size for name, site in self.sites.items()}
        bounded = [name for name, site in self.sites.items() if site.support != "real"]
        terms = [
            scale_sites.Term.of_site(name, name in bounded)
            if name in self.sites
            else scale_sites.Term(reads_rows=name == _ROWS)
            for name in self.inputs
        ]
        results, pairs = scale_sites.scalings(self.traced, terms)
        supports = jax.tree.unflatten(jax.tree.structure(self.shapes), results)["supports"]
        scales = scale_sites.scaling_sites(pairs, sizes, bounded)
        return scales.union(*(s.factors for s in supports.values()))


def _parts(run: Run) -> dict[str, Any]:
    observation = run.observation
    parts = {
        "terms": run.terms(),
        "power": run.power,
        "deterministic": run.deterministic,
        "supports": {name: _inside(site) for name, site in run.latent.items()},
        **dict.fromkeys(["mixture", "bounds", "labels", "design", "inputs"]),
    }
    if isinstance(observation, MixtureObservation):
        return parts | {"mixture": observation.mixture, "bounds": bounds_of(observation.components)}
    if isinstance(observation, LabelObservation):
        labels = observation.logits, observation.views, observation.data.aligned()
        return parts | {"labels": labels, "design": observation.design}
    if isinstance(observation, TargetObservation):
        targets = observation.label_log_probs(), observation.data.aligned()
        return parts | {"labels": targets, "design": observation.design}
    return parts | {"inputs": observation.input_log_probs()}


def _inside(site: dict[str, Any]) -> Any:
    """A point of a site's support, whose trace shows the bounds and the way to them."""
    transform = biject_to(site["fn"].support)
    return transform(jnp.zeros(transform.inverse_shape(site["value"].shape)))


def _row_tag(path: tuple[Any, ...]) -> str | None:
    return None if path[0].name in ("summary", "target_summary", "state") else _ROWS


def _leaves(origins: Any) -> list[tuple[Any, dataflow.Origin]]:
    return jax.tree.leaves_with_path(origins, lambda node: isinstance(node, dataflow.Origin))


def _sources(origins: Any) -> set[str]:
    return {source for _, origin in _leaves(origins) for source in origin.sources}
