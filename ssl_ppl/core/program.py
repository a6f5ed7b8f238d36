"""A model together with what back ends need to know of its structure."""

import io
import math
import pickle
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from types import FunctionType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.distributions import biject_to, constraints

from ssl_ppl.core import dataflow
from ssl_ppl.core.data import Data
from ssl_ppl.core.families import unwrap
from ssl_ppl.core.kernel import Mixture
from ssl_ppl.core.model import ModelLike
from ssl_ppl.core.observations import LabelObservation, MixtureObservation, TargetObservation
from ssl_ppl.core.sites import COEFFICIENTS
from ssl_ppl.core.tracing import Run, run, run_at

_ROWS = " rows"  # No site has this name.


class Role(NamedTuple):
    """The one parameter of the mixture that a site feeds, when it feeds nothing else."""

    part: tuple[int, ...]  #: the way down through products of families
    field: str
    link: str


class Site(NamedTuple):
    shape: tuple[int, ...]
    free_shape: tuple[int, ...]  #: in unconstrained coordinates
    prior: type
    support: str  #: "real", "positive" or "other"
    dims: tuple[str, ...] | None
    role: Role | None = None

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)


@dataclass(frozen=True)
class Program:
    """Programs that compute the same are equal, so they share compiled code.

    Equality comes from the trace, not from the function's identity: a function that reads a
    changed global variable is a different program.
    """

    fingerprint: str
    model: ModelLike = field(compare=False)
    sites: dict[str, Site] = field(compare=False)
    #: the deterministic sites that do not depend on the rows
    reported: tuple[str, ...] = field(compare=False)
    #: for a generative program, its mixture with shapes in place of arrays
    mixture: Mixture | None = field(compare=False)
    #: the kind of each factor that sums over rows: "penalty", "loss" or "density"
    pool_terms: dict[str, str] = field(compare=False)
    is_diagnostic: bool = field(compare=False)
    #: in a diagnostic program, the few positive sites that set how strong its prior is
    strengths: tuple[str, ...] = field(compare=False)
    #: whether, given the strengths, it is a Gaussian process with nothing else to infer
    is_latent_gaussian: bool = field(compare=False)

    @staticmethod
    def of(model: ModelLike, data: Data) -> "Program":
        shapes, structure = jax.tree.flatten(jax.tree.map(_shape_of, data))
        if (pickled := pickle_if_self_contained(model)) is None:
            return _analyse(model, jax.tree.unflatten(structure, shapes))
        return _analyse_pickled(pickled, structure, tuple(shapes))

    @property
    def is_generalised(self) -> bool:
        """Whether it has a factor that is no normalised density, and so no evidence."""
        return bool({"penalty", "loss"} & set(self.pool_terms.values()))

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return sum(site.size for site in self.sites.values())


def _shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


class _LibraryPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type):
            package = str(value.__module__).partition(".")[0]
            if package not in ("ssl_ppl", "numpyro", "jax", "numpy", "builtins"):
                raise pickle.PicklingError
        return NotImplemented


def pickle_if_self_contained(model: ModelLike) -> bytes | None:
    """A snapshot of a model that holds no user code, and so always traces the same."""
    buffer = io.BytesIO()
    try:
        _LibraryPickler(buffer).dump(model)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return buffer.getvalue()


@lru_cache(maxsize=256)
def _analyse_pickled(pickled: bytes, structure: Any, shapes: tuple[Any, ...]) -> Program:
    return _analyse(pickle.loads(pickled), jax.tree.unflatten(structure, shapes))


def _analyse(model: ModelLike, data: Data) -> Program:
    sites: dict[str, Site] = {}
    pool_terms: dict[str, str] = {}

    def discover(data: Data) -> None:
        result = run(model, data, lambda _, prior: jnp.zeros(prior.shape()))
        sites.update({name: _describe(site) for name, site in result.latent.items()})
        for name, site in result.sites.items():
            if kind := site.get("infer", {}).get("pool"):
                pool_terms[name] = kind

    jax.eval_shape(discover, data)
    if not sites:
        raise ValueError("The program samples no parameter, so there is nothing to fit.")

    values = {name: jax.ShapeDtypeStruct(site.shape, float) for name, site in sites.items()}
    traced, outputs = jax.make_jaxpr(
        lambda values, data: _outputs(run_at(model, data, values)), return_shape=True
    )(values, data)
    inputs = [*sorted(values), *(_row_tag(p) for p, _ in jax.tree.leaves_with_path(data))]
    flow = jax.tree.unflatten(jax.tree.structure(outputs), dataflow.origins(traced, inputs))

    _require_rowwise(flow, pool_terms)
    roles = _roles(flow)
    sites = {name: site._replace(role=roles.get(name)) for name, site in sites.items()}
    reported = tuple(
        n for n, origin in flow["deterministic"].items() if _ROWS not in origin.sources
    )
    mixture = jax.tree.map(_shape_of, outputs["mixture"])
    is_diagnostic = flow["labels"] is not None
    strengths = _strengths(sites, flow, pool_terms) if is_diagnostic else ()
    is_gaussian = flow["design"] is not None and not pool_terms
    is_gaussian = is_gaussian and set(sites) == {*strengths, COEFFICIENTS}
    facts = (sites, reported, mixture, pool_terms, is_diagnostic, strengths, is_gaussian)
    return Program(dataflow.fingerprint(traced, _signature(facts)), model, *facts)


def _strengths(sites: dict[str, Site], flow: Any, pool_terms: dict[str, str]) -> tuple[str, ...]:
    """The smallest positive sites, up to 16 numbers, but for those that the pool determines."""
    of_pool = {source for name in pool_terms for source in flow["terms"][name].sources}
    positive = [n for n, site in sites.items() if site.support == "positive" and n not in of_pool]
    positive.sort(key=lambda name: sites[name].size)
    totals = accumulate(sites[name].size for name in positive)
    return tuple(name for name, total in zip(positive, totals, strict=True) if total <= 16)


def _describe(site: dict[str, Any]) -> Site:
    prior, shape = site["fn"], site["value"].shape
    support = prior.support
    free_shape = tuple(biject_to(support).inverse_shape(shape))
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    kinds = {type(constraints.real): "real", type(constraints.positive): "positive"}
    kind = kinds.get(type(support), "other")
    dims = site["infer"].get("dims")
    return Site(shape, free_shape, type(unwrap(prior)), kind, None if dims is None else tuple(dims))


def _outputs(result: Run) -> dict[str, Any]:
    observation = result.observation
    outputs = {
        "terms": result.terms(),
        "deterministic": result.deterministic,
        "supports": {name: site["fn"].support for name, site in result.latent.items()},
        **dict.fromkeys(["mixture", "labels", "design"]),
    }
    if isinstance(observation, MixtureObservation):
        return outputs | {"mixture": observation.mixture}
    if isinstance(observation, LabelObservation):
        labels = observation.logits, observation.views
        return outputs | {"labels": labels, "design": observation.design}
    if isinstance(observation, TargetObservation):
        return outputs | {"labels": observation.label_log_probs(), "design": observation.design}
    return outputs | {"inputs": observation.input_log_probs()}


def _row_tag(path: tuple[Any, ...]) -> str | None:
    return None if path[0].name in ("summary", "target_summary", "state") else _ROWS


def _leaves(flow: Any) -> list[tuple[Any, dataflow.Origin]]:
    return jax.tree.leaves_with_path(flow, lambda node: isinstance(node, dataflow.Origin))


def _require_rowwise(flow: dict[str, Any], pool_terms: dict[str, str]) -> None:
    readers = [
        f"Site '{name}'"
        for name, origin in flow["terms"].items()
        if _ROWS in origin.sources and name not in pool_terms
    ]
    readers += ["The mixture" for _, origin in _leaves(flow["mixture"]) if _ROWS in origin.sources]
    if readers:
        raise ValueError(
            f"{readers[0]} depends on the rows of the batch, which are padded and change between "
            "fitting and prediction. Take column means and scales from data.summary, and add "
            "terms on unlabelled rows with ssl_ppl.pool_factor."
        )


def _roles(flow: dict[str, Any]) -> dict[str, Role]:
    parameters = _leaves(flow["mixture"])
    uses = [name for _, origin in parameters for name in origin.sources]
    uses += [name for own, origin in flow["terms"].items() for name in origin.sources - {own}]
    roles = {}
    for path, origin in parameters:
        if origin.link is not None and uses.count(name := min(origin.sources)) == 1:
            part = tuple(key.idx for key in path if hasattr(key, "idx"))
            roles[name] = Role(part, getattr(path[-1], "name", ""), origin.link)
    return roles


def _signature(node: Any) -> Any:
    """A pytree's classes and static fields, with the traces among them as digests."""
    if hasattr(node, "jaxpr"):
        return dataflow.fingerprint(node.jaxpr)
    if hasattr(node, "__dataclass_fields__"):
        return type(node).__name__, [_signature(value) for value in vars(node).values()]
    return [_signature(item) for item in node] if isinstance(node, tuple | list) else repr(node)
