"""A model together with what back ends need to know of its structure."""

import pickle
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from ssl_ppl.core.contract.kernel import Mixture
from ssl_ppl.core.contract.sites import TermKind
from ssl_ppl.core.programs.latent_sites import Site
from ssl_ppl.core.programs.structure import Structure
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.fingerprint import fingerprint
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.snapshot import pickle_if_self_contained


@dataclass(frozen=True)
class Program:
    """A traced model, and the facts by which back ends decide how to fit it.

    Programs that compute the same are equal, so they share compiled code. Equality comes from the
    trace, so a function that reads a changed global variable is a different program.
    """

    sites: dict[str, Site]
    reported: tuple[str, ...]  #: the deterministic sites that do not depend on the rows
    mixture: Mixture | None  #: that of a generative program, with shapes in place of arrays
    pool_terms: dict[str, TermKind]  #: the factors that sum over rows
    is_diagnostic: bool  #: whether it models the labels given the inputs, and not the inputs
    has_own_labels: bool  #: whether it gives its own likelihood of what is known of the labels
    strengths: tuple[str, ...]  #: the sites that scale others, and that the pool does not determine
    is_latent_gaussian: bool  #: whether, given the strengths, it is only a Gaussian process
    is_tempered: bool  #: whether a scale handler raises the likelihood to a power
    has_other_terms: bool  #: whether it has a factor, or a conditioned or scaled site
    index_limits: dict[str, int]  #: for each extra that indexes an array, the length of that
    faults: tuple[str, ...]  #: why it cannot be fitted; it can still predict from saved draws
    model: ModelLike
    fingerprint: str
    #: For a user's own code, the shapes and the device with which it was traced.
    traced_with: tuple[Data, jax.Device | None] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @staticmethod
    def of(model: ModelLike, data: Data) -> Program:
        """Trace `model` on the shapes of `data`. Without user code, that happens only once."""
        shapes, tree = jax.tree.flatten(jax.tree.map(_shape_of, data))
        if (pickled := pickle_if_self_contained(model)) is None:
            data = jax.tree.unflatten(tree, shapes)
            return replace(_analyse(model, data), traced_with=(data, jax.default_device.value))
        return _analyse_pickled(pickled, tree, *shapes)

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

    def validate(self, encoded: Dataset) -> None:
        """Refuse rows outside a mixture's support, and indices that JAX would silently clip."""
        if self.mixture is not None:
            self.mixture.family.validate(encoded.X)
        for name, length in self.index_limits.items():
            if (largest := np.max(encoded.extras.get(name, 0), initial=0)) >= length:
                raise ValueError(
                    f"extras['{name}'] holds {largest}, but the program uses it to index an axis "
                    f"of length {length}. Number the groups from 0, and give the site an entry for "
                    "each, also for those that come only in new rows."
                )

    @property
    def is_generalised(self) -> bool:
        """Whether it has a factor that is no normalised density, and so no evidence."""
        return bool({"penalty", "loss"} & set(self.pool_terms.values()))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The sites of `numpyro.param`."""
        return tuple(name for name, site in self.sites.items() if site.is_parameter)

    @property
    def has_row_terms(self) -> bool:
        """Whether it is a mixture with weights, densities or labels that it works out by row."""
        return self.mixture is not None and self.mixture.by_row is not None

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return sum(site.size for site in self.sites.values())


def _shape_of(array: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@lru_cache(maxsize=256)
def _analyse_pickled(pickled: bytes, tree: PyTreeDef, *shapes: jax.ShapeDtypeStruct) -> Program:
    return _analyse(pickle.loads(pickled), jax.tree.unflatten(tree, shapes))


def _analyse(model: ModelLike, data: Data) -> Program:
    structure = Structure(model, data)
    strengths = structure.strengths()
    roles = {name: role for name, role in structure.roles().items() if name not in strengths}
    facts: dict[str, Any] = {
        "sites": {n: site._replace(role=roles.get(n)) for n, site in structure.sites.items()},
        "reported": structure.reported(),
        "mixture": jax.tree.map(_shape_of, structure.shapes.mixture),
        "pool_terms": structure.pool_terms,
        "is_diagnostic": structure.shapes.labels is not None,
        "has_own_labels": structure.has_own_labels,
        "strengths": strengths,
        "is_latent_gaussian": structure.is_gaussian_given(strengths),
        "is_tempered": structure.is_tempered,
        "has_other_terms": structure.has_other_terms(),
        "index_limits": structure.index_limits(),
        "faults": tuple(structure.faults()),
    }
    digest = fingerprint(structure.traced, len(structure.sites), *facts.values())
    return Program(**facts, model=model, fingerprint=digest)
