"""Components that are products of other families over groups of columns."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssl_ppl.core.arrays import Matrix
from ssl_ppl.core.families.base import Family, RowFormat, Scorer
from ssl_ppl.core.rows.blocks import Block, Collect
from ssl_ppl.core.rows.tiles import static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProductFamily(Family):
    parts: tuple[Family, ...]
    groups: tuple[tuple[int, ...], ...] = static()
    #: For co-EM, the power of each part's density. A part at power zero still gets statistics.
    exponents: Array | None = None

    @property
    def is_exponential(self) -> bool:
        return all(part.is_exponential for part in self.parts)

    def scorer(self, layout: RowFormat) -> Scorer:
        scorers = [part.scorer(own) for part, own in self._with_layouts(layout)]

        def score(block: Block) -> tuple[Array, Collect]:
            scored = [s.score(block.select(g)) for s, g in zip(scorers, self.groups, strict=True)]
            logits = self._weighted_total([logits for logits, _ in scored])
            return logits, lambda r: [collect(r) for _, collect in scored]

        def finish(sums: list[Any], count: Array) -> list[Any]:
            return [s.finish(own, count) for s, own in zip(scorers, sums, strict=True)]

        bias = self._weighted_total([scorer.bias for scorer in scorers])
        return Scorer(bias, score, finish, sum(scorer.width for scorer in scorers))

    def expected(self, statistics: list[Any], anchor: Self) -> Array:
        triples = zip(self.parts, statistics, anchor.parts, strict=True)
        return _total([part.expected(own, old) for part, own, old in triples])

    def log_base(self, block: Block) -> Array:
        pairs = zip(self.parts, self.groups, strict=True)
        return _total([part.log_base(block.select(group)) for part, group in pairs])

    def needs_own_centres(self, layout: RowFormat) -> Array:
        return jnp.stack(
            [part.needs_own_centres(own) for part, own in self._with_layouts(layout)]
        ).any()

    def strains_float32(self, mean: Any) -> bool:
        pairs = zip(self.parts, self.groups, strict=True)
        return any(part.strains_float32(mean[list(group)]) for part, group in pairs)

    def validate(self, X: Matrix) -> None:
        for part, group in zip(self.parts, self.groups, strict=True):
            if type(part).validate is not Family.validate:  # Spare the copy of its columns.
                part.validate(X[:, list(group)])

    def _weighted_total(self, terms: list[Array]) -> Array:
        if self.exponents is None:
            return _total(terms)
        return _total([v.astype(x.dtype) * x for v, x in zip(self.exponents, terms, strict=True)])

    def _with_layouts(self, layout: RowFormat) -> list[tuple[Family, RowFormat]]:
        return [
            (part, layout._replace(centre=layout.centre[np.asarray(group)]))
            for part, group in zip(self.parts, self.groups, strict=True)
        ]


def _total(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])
