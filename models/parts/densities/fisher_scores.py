"""The Fisher scores of any model of the inputs, by automatic differentiation."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Float
from numpyro import handlers

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import run_free
from ssl_ppl.core.rows.tiles import SparseRows
from ssl_ppl.core.runtime.numerics import floor_power_of_two
from ssl_ppl.models.parts import Data, Dataset, ModelLike, Values, saved
from ssl_ppl.models.parts.densities.inputs import FittedInputs

_SAMPLE, _DIRECTIONS = 4096, 512
_CELLS = 2**19  # Rows are differentiated in batches whose gradients have about this many entries.
_FAINT = 1e-6  # Scores with less than this variance, in their own units, are rounding errors.


@saved("state.fisher-scores")
@dataclass(frozen=True, eq=False)
class FisherScores:
    """Gives each row's score `d log p(x | mu) / d mu` along some directions of `mu`."""

    fitted: FittedInputs
    directions: Floats  #: [direction, parameter], in unconstrained coordinates
    widths: Sequence[int] = ()  #: how many of the directions each group of parameters has

    @classmethod
    def of(cls, fitted: FittedInputs, pool: Dataset, by_site: bool = False) -> FisherScores:
        """Choose directions that whiten the scores by the pool's own Fisher matrix.

        With `by_site`, each group of `_groups` keeps what the smaller ones do not explain of its
        scores, and that is scaled to a total variance of one.
        """
        shapes = [x.shape[1:] for _, x in sorted(fitted.free.items())]
        total = sum(map(math.prod, shapes))
        starts = _subspaces(_groups(shapes) if by_site else [_Group(total, 0)], total, pool.rng())
        rows, _ = pool.sample(_SAMPLE)
        scores = cls(fitted, start := np.vstack(starts))(rows)
        mixes = _whitened_in_turn(scores, [len(own) for own in starts], rows)
        directions = np.vstack([own @ start / len(own) ** (by_site / 2) for own in mixes])
        return cls(fitted, directions, [len(own) for own in mixes])

    def __call__(self, dataset: Dataset) -> Floats:
        mode = {name: x[0] for name, x in self.fitted.free.items()}
        return self.fitted.features(_compiled_scores, dataset, mode, self.directions)


def scores_at(
    model: ModelLike, data: Data, free: Values, directions: Array
) -> Float[Array, "row direction"]:
    """Differentiate each row's log density at the sites `free`, along each of the `directions`."""
    vector, unravel = ravel_pytree(free)
    directions = directions.astype(vector.dtype)

    def log_density(vector: Array, rows: Data) -> Array:
        with handlers.block():
            return run_free(model, rows, unravel(vector), {})[0].observation.input_log_probs()

    if isinstance(data.rows, SparseRows):  # A row's whole gradient would be dense, and very long.
        return lax.map(jax.linearize(partial(log_density, rows=data), vector)[1], directions).T

    def of_row(row: Array) -> Array:
        return directions @ jax.grad(lambda v: log_density(v, data.take(row[None]))[0])(vector)

    batch = floor_power_of_two(max(_CELLS / len(vector), 1))
    return lax.map(of_row, jnp.arange(data.num_rows), batch_size=min(batch, data.num_rows))


@partial(jax.jit, static_argnums=0)
def _compiled_scores(program: Program, data: Data, free: Values, directions: Array) -> Array:
    return scores_at(program.model, data, free, directions)


class _Group(NamedTuple):
    """A run of parameters, and the runs after it that move in step with it."""

    size: int
    start: int
    copies: int = 1


def _groups(shapes: Sequence[tuple[int, ...]]) -> Iterator[_Group]:
    """Yield each site. A site with a row for each component also has its rows move as one.

    That gives the classifier a trend that all the components share, which few labels can learn.
    """
    start = 0
    for shape in shapes:
        yield _Group(size := math.prod(shape), start)
        if len(shape) > 1 and shape[0] > 1:
            yield _Group(size // shape[0], start, shape[0])
        start += size


def _subspaces(groups: Iterable[_Group], total: int, rng: np.random.Generator) -> list[Floats]:
    """Give `[direction, parameter]` for each group of parameters, the smallest group first.

    A group that is too large for its share of the 512 directions gets a random subspace.
    """
    ordered, left, found = sorted(groups), _DIRECTIONS, []
    for done, (size, start, copies) in enumerate(ordered):
        count = min(size, left // (len(ordered) - done))
        own = np.tile(np.eye(size) if count == size else rng.normal(size=(count, size)), copies)
        found.append(np.pad(own, [(0, 0), (start, total - start - own.shape[1])]))
        left -= count
    return [own for own in found if len(own)]


def _whitened_in_turn(scores: Floats, widths: Sequence[int], rows: Dataset) -> list[Floats]:
    """Find `[mix, column]` for each run of columns, so that all the mixes together are white."""
    share = rows.weight / rows.weight.sum()
    unit = np.sqrt(share @ scores**2)
    unit = np.where(unit > 1e-12 * unit.max(), unit, np.inf)
    centred = (scores - share @ scores) / unit
    fisher = centred.T * share @ centred
    found = [np.zeros((0, len(unit)))]
    for own in np.split(np.eye(len(unit)), np.cumsum(widths)[:-1]):
        earlier = np.vstack(found)
        rest = own - own @ fisher @ earlier.T @ earlier
        variance, axes = np.linalg.eigh(rest @ fisher @ rest.T)
        kept = np.flatnonzero(variance > _FAINT)[::-1]
        found.append((axes[:, kept] / np.sqrt(variance[kept])).T @ rest)
    # If no score varies, one direction of no length still gives the classifier a feature.
    return [own / unit for own in found if len(own)] or [np.zeros((1, len(unit)))]
