"""What back ends need to know of each latent site."""

import math
from typing import Any, NamedTuple

from numpyro.distributions import MaskedDistribution, biject_to, constraints

from ssl_ppl.core.families import unwrap
from ssl_ppl.core.families.generic import cell_support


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
    dims: tuple[str | None, ...]  #: the name that the program gives each axis, if any
    is_plain: bool  #: whether its density counts as it is, under no scale or mask handler
    is_strength: bool | None  #: as the program declares it
    role: Role | None = None

    @classmethod
    def of(cls, site: dict[str, Any]) -> "Site":
        """From an entry of NumPyro's trace."""
        prior, shape, infer = site["fn"], site["value"].shape, site["infer"]
        dims: list[str | None] = [None] * len(shape)
        for plate in site["cond_indep_stack"]:
            dims[plate.dim - prior.event_dim] = plate.name
        family = type(unwrap(prior))
        return cls(
            shape=shape,
            free_shape=tuple(biject_to(prior.support).inverse_shape(shape)),
            prior=family,
            support=_kind_of(prior.support),
            dims=tuple(infer.get("dims", dims)),
            is_plain=site["scale"] is None and family is not MaskedDistribution,
            is_strength=infer.get("strength"),
        )

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)


def _kind_of(support: Any) -> str:
    support = cell_support(support)
    if isinstance(support, type(constraints.real)):
        return "real"
    least = getattr(support, "lower_bound", None)
    starts_at_zero = isinstance(least, float | int) and least == 0
    is_probability = isinstance(support, type(constraints.unit_interval))
    return "positive" if starts_at_zero and not is_probability else "other"
