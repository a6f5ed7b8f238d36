"""A probabilistic nearest-neighbour rule, for any distance that a model learns."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import logsumexp
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.contract.sites import observe_labels
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import BasisModel
from ssl_ppl.models.parts.fields import Prior, parameter, positive

_EXAMPLES, _NEIGHBOURS = 1024, 16  # A row is compared with the nearest few examples of each class.
_ABSENT = 1e9  # A class with too few examples is filled up with neighbours at this log distance.


class Metric(Protocol):
    """Measures how far any row is from each labelled example, or from several copies of each."""

    def vectors(self, dataset: Dataset) -> Floats: ...

    @property
    def to_examples(self) -> Partial:
        """A function from those vectors, on the host or the device, to `[row, example, copy]`."""


@saved("state.voters")
@dataclass(frozen=True, eq=False)
class NearestExamples:
    """Gives the log distances from a row to each class's nearest examples, class after class."""

    distances: Metric
    labels: Indices  #: the class of each example
    hashes: Indices  #: the hash of each example's cells, which tells a labelled row from the others

    def __call__(self, dataset: Dataset) -> Floats:
        sizes = np.bincount(self.labels, minlength=len(dataset.classes))
        members = np.full((len(sizes), sizes.max()), -1)
        members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(self.labels, kind="stable")
        own = np.zeros(len(dataset), np.uint64)
        if (dataset.y >= 0).any():
            own = row_hashes(dataset.X)
        rows = self.distances.vectors(dataset), dataset.y, own
        return _nearest_by_class(rows, self.distances.to_examples, members, self.hashes)


@rowwise(batch=128)
def _nearest_by_class(
    rows: tuple[Floats, Indices, Indices],
    to_examples: Callable[..., Floats],
    members: Indices,
    hashes: Indices,
) -> Floats:
    """Find each class's nearest examples. `members[class]` lists them all, padded with -1."""
    (vectors, y, own), xp = rows, namespace(rows[0])
    is_self = (own[:, None, None] == hashes[members]) & (y >= 0)[:, None, None]
    is_out = (is_self | (members < 0))[..., None]
    distances = xp.where(is_out, np.inf, to_examples(vectors)[:, members])
    nearest = _smallest(distances.reshape(len(y), len(members), -1).astype(np.float32))
    # The only example of a class can say nothing of how sharp the rule is.
    is_alone = ((y[:, None] == xp.arange(len(members))) & xp.isinf(nearest[..., 0])).any(1)
    nearest = xp.where(is_alone[:, None], 1, nearest.reshape(len(y), -1)).astype(float)
    return xp.minimum(xp.log(xp.maximum(nearest, 1e-30)), _ABSENT)


def _smallest(values: Matrix) -> Matrix:
    """Keep the smallest few along the last axis, in order, padded with infinity."""
    padding = (0, 0), (0, 0), (0, max(_NEIGHBOURS - values.shape[2], 0))
    values = namespace(values).pad(values, padding, constant_values=np.inf)
    if isinstance(values, np.ndarray):
        return np.sort(np.partition(values, _NEIGHBOURS - 1)[..., :_NEIGHBOURS])
    return -lax.top_k(-values, _NEIGHBOURS)[0]


@dataclass(frozen=True, kw_only=True)
class NeighbourModel(BasisModel):
    """A row copies the label of an example, chosen with odds `distance ** -sharpness`.

    A labelled row is not its own neighbour, so the likelihood is a leave-one-out score.

    Args:
        sharpness: the prior of that exponent.
        noise: the prior of the share of rows whose class is random instead.
    """

    sharpness: Prior = None
    noise: Prior = None

    needs_classes = True

    @abstractmethod
    def distances(self, dataset: Dataset, examples: Dataset) -> Metric:
        """Learn how far any row is from each of the examples."""

    def prepare(self, dataset: Dataset) -> NearestExamples:
        labelled = dataset[np.flatnonzero((dataset.y >= 0) & (dataset.weight > 0))]
        if not len(labelled):
            raise ValueError("A nearest-neighbour rule needs a labelled row, and y holds none.")
        one_of_each = np.unique(labelled.y, return_index=True)[1]
        examples = labelled[np.union1d(labelled.sample(_EXAMPLES)[1], one_of_each)]
        return NearestExamples(
            self.distances(dataset, examples), examples.y, row_hashes(examples.X)
        )

    def program(self, data: Data) -> None:
        sharpness = positive("sharpness", self.sharpness, 10.0, 0.7, data)
        noise = parameter("noise", self.noise, dist.Beta(1.5, 20.0), data)
        log_odds = -sharpness * data.X.reshape(data.num_rows, data.num_classes, -1)
        votes = jax.nn.softmax(logsumexp(log_odds, 2), 1)
        observe_labels(data, jnp.log((1 - noise) * votes + noise / data.num_classes + 1e-30))
