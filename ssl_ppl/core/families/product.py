"""Components that are products of other families over groups of columns."""

from collections.abc import Iterator
from functools import reduce
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, PyTree, Scalar

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.families.base import Family, RowFormat, Scorer
from ssl_ppl.core.rows.blocks import Block, Scored
from ssl_ppl.core.rows.tiles import static


class ProductFamily(Family[list[PyTree]]):
    """Each part models one group of columns, and the groups are independent given the component."""

    parts: tuple[Family, ...]
    groups: tuple[tuple[int, ...], ...] = static()
    #: For co-EM, a power of each part's density. A part with power zero still gets its statistics.
    exponents: Float[Array, " part"] | None = None

    @property
    def is_exponential(self) -> bool:
        return all(part.is_exponential for part in self.parts)

    def scorer(self, layout: RowFormat) -> Scorer[list[PyTree]]:
        scorers = [part.scorer(own) for part, own in self._with_layouts(layout)]

        def score(block: Block) -> Scored:
            scored = [s.score(block.select(g)) for s, g in zip(scorers, self.groups, strict=True)]
            logits = self._weighted_sum([logits for logits, _ in scored])
            return logits, lambda r: [collect(r) for _, collect in scored]

        def finish(sums: list[PyTree], count: Array) -> list[PyTree]:
            return [s.finish(own, count) for s, own in zip(scorers, sums, strict=True)]

        bias = self._weighted_sum([scorer.bias for scorer in scorers])
        return Scorer(bias, score, sum(scorer.width for scorer in scorers), finish)

    def expected(self, statistics: list[PyTree], anchor: Self) -> Scalar:
        triples = zip(self.parts, statistics, anchor.parts, strict=True)
        return reduce(jnp.add, [part.expected(own, old) for part, own, old in triples])

    def log_base(self, block: Block) -> Array:
        return reduce(jnp.add, [part.log_base(block.select(g)) for part, g in self._with_groups()])

    def needs_own_centres(self, layout: RowFormat) -> Array:
        needs = [part.needs_own_centres(own) for part, own in self._with_layouts(layout)]
        return jnp.stack(needs).any()

    def strains_float32(self, mean: Floats) -> bool:
        return any(part.strains_float32(mean[list(group)]) for part, group in self._with_groups())

    def validate(self, X: Matrix) -> None:
        for part, group in self._with_groups():
            if type(part).validate is not Family.validate:  # Spare the copy of its columns.
                part.validate(X[:, list(group)])

    def _weighted_sum(self, terms: list[Array]) -> Array:
        if self.exponents is not None:
            terms = [v.astype(x.dtype) * x for v, x in zip(self.exponents, terms, strict=True)]
        return reduce(jnp.add, terms)

    def _with_groups(self) -> Iterator[tuple[Family, tuple[int, ...]]]:
        return zip(self.parts, self.groups, strict=True)

    def _with_layouts(self, layout: RowFormat) -> Iterator[tuple[Family, RowFormat]]:
        for part, group in self._with_groups():
            yield part, layout._replace(centre=layout.centre[np.asarray(group)])
