"""A model together with what back ends need to know of its structure."""

import pickle
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax

from ssl_ppl.core.contract.kernel import Mixture
from ssl_ppl.core.programs.latent_sites import Site
from ssl_ppl.core.programs.structure import Structure
from ssl_ppl.core.programs.tracing import run_anywhere
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.runtime.fingerprint import fingerprint
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.snapshot import pickle_if_self_contained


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
    #: the sites that scale other sites, and that no sum over the pool determines
    strengths: tuple[str, ...] = field(compare=False)
    #: whether, given the strengths, it is a Gaussian process with nothing else to infer
    is_latent_gaussian: bool = field(compare=False)
    #: whether a scale handler raises the likelihood to a power
    is_tempered: bool = field(compare=False)
    #: whether any term but the labels' is no plain prior: a factor, a conditioned or scaled site
    has_other_terms: bool = field(compare=False)
    #: why it cannot be fitted, in words. It can still predict from draws that were saved.
    faults: tuple[str, ...] = field(compare=False)
    #: for a user's own code, the shapes and the device with which it was traced
    traced_with: tuple[Data, Any] | None = field(compare=False, default=None)

    @staticmethod
    def of(model: ModelLike, data: Data) -> "Program":
        shapes, structure = jax.tree.flatten(jax.tree.map(_shape_of, data))
        if (pickled := pickle_if_self_contained(model)) is None:
            data = jax.tree.unflatten(structure, shapes)
            return replace(_analyse(model, data), traced_with=(data, jax.default_device.value))
        return _analyse_pickled(pickled, structure, tuple(shapes))

    def require_unchanged(self) -> None:
        """Refuse to trace a user's code anew if it no longer computes what it did."""
        if self.traced_with is None:
            return
        data, device = self.traced_with
        with jax.default_device(device), full_precision():
            if Program.of(self.model, data) != self:
                raise ValueError(
                    "The program computes something else each time that it runs. It draws random "
                    "numbers by itself, or reads a file or a setting that has changed. Compute "
                    "such values once, outside the program."
                )

    @property
    def reads_pool(self) -> bool:
        """Whether unlabelled rows add to its log density."""
        return not self.is_diagnostic or bool(self.pool_terms)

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


@lru_cache(maxsize=256)
def _analyse_pickled(pickled: bytes, structure: Any, shapes: tuple[Any, ...]) -> Program:
    return _analyse(pickle.loads(pickled), jax.tree.unflatten(structure, shapes))


def _analyse(model: ModelLike, data: Data) -> Program:
    sites, pool_terms, is_tempered, is_given = _discover(model, data)
    structure = Structure.of(model, data, sites, pool_terms)
    strengths = structure.strengths()
    roles = {name: role for name, role in structure.roles().items() if name not in strengths}
    mixture, faults = jax.tree.map(_shape_of, structure.shapes["mixture"]), [*structure.faults()]
    if mixture is not None and not is_given:  # EM sweeps the rows without running the program.
        faults.append(
            "observe_mixture must get the program's own data, with its rows, labels and weights "
            "unchanged. Transform X before the fit, or pass sample_weight=."
        )
    is_plain = is_given and not (pool_terms or is_tempered)
    facts: dict[str, Any] = {
        "sites": {name: site._replace(role=roles.get(name)) for name, site in sites.items()},
        "reported": structure.reported(),
        "mixture": mixture,
        "pool_terms": pool_terms,
        "is_diagnostic": structure.shapes["labels"] is not None,
        "strengths": strengths,
        "is_latent_gaussian": is_plain and structure.is_gaussian_given(strengths),
        "is_tempered": is_tempered,
        "has_other_terms": structure.has_other_terms(),
        "faults": tuple(faults),
    }
    return Program(fingerprint(structure.traced, len(sites), *facts.values()), model, **facts)


def _discover(model: ModelLike, data: Data) -> tuple[dict[str, Site], dict[str, str], bool, bool]:
    """The latent sites and the terms on the pool; whether the observation site is tempered, and
    whether it has the rows and labels that the program was given."""
    found = []

    def describe(data: Data) -> None:
        run = run_anywhere(model, data)
        sites = {name: Site.of(site) for name, site in run.latent.items()}
        kinds = {name: site.get("infer", {}).get("pool") for name, site in run.sites.items()}
        pool_terms = {name: kind for name, kind in kinds.items() if kind}
        seen, given = (map(id, jax.tree.leaves(d.aligned())) for d in (run.observation.data, data))
        found.append((sites, pool_terms, not isinstance(run.power, float), [*seen] == [*given]))

    jax.eval_shape(describe, data)
    if not found[0][0]:
        raise ValueError("The program samples no parameter, so there is nothing to fit.")
    return found[0]
