"""A probabilistic nearest-neighbour rule, for any distance that a model learns."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from jax.scipy.special import logsumexp
from jax.tree_util import Partial
from jaxtyping import Float, Int
from numpyro import handlers

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.contract.sites import observe_labels
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.basis import BasisModel
from ssl_ppl.models.parts.fields import Prior, parameter

_EXAMPLES, _NEIGHBOURS = 1024, 16  # A row is compared with the nearest few examples of each class.
_ABSENT = 1e9  # A class with too few examples is filled up with neighbours at this log distance.


class Metric(Protocol):
    """Measures how far any row is from each labelled example, or from several copies of each."""

    @property
    def state(self) -> object:
        """What the program needs of the metric."""

    def vectors(self, dataset: Dataset) -> Floats: ...

    @property
    def to_examples(self) -> Partial:
        """A function from those vectors, on the host or the device, to `[row, example, copy]`."""

    @property
    def details(self) -> Partial:
        """A function that gives all else that the program needs of a row, as `[row, detail]`.

        It gets the vectors, and each voter's place and distance as `[row, voter]`.
        """


class Voters(NamedTuple):
    """Each row's nearest examples, class after class, as the program sees them."""

    log_distance: Float[Array, "row voter"]
    place: Int[Array, "row voter"]  #: where each lies among all the copies of all the examples
    details: Float[Array, "row detail"]

    @classmethod
    def of(cls, data: Data) -> Voters:
        count = data.num_classes * _NEIGHBOURS
        log_distance, place, details = jnp.split(data.X, [count, 2 * count], 1)
        return cls(log_distance, place.astype(int), details)


@saved("state.voters")
@dataclass(frozen=True, eq=False)
class NearestExamples:
    """Finds each class's nearest examples to a row, and lays them out as `Voters` reads them."""

    distances: Metric
    labels: Indices  #: the class of each example
    hashes: Indices  #: the hash of each example's cells, which tells a labelled row from the others

    @property
    def state(self) -> object:
        return self.distances.state

    def __call__(self, dataset: Dataset) -> Floats:
        sizes = np.bincount(self.labels, minlength=len(dataset.classes))
        members = np.full((len(sizes), sizes.max()), -1)
        members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(self.labels, kind="stable")
        own = np.zeros(len(dataset), np.uint64)
        if (dataset.y >= 0).any():
            own = row_hashes(dataset.X)
        metric = self.distances
        rows = metric.vectors(dataset), dataset.y, own
        return _nearest_by_class(rows, metric.to_examples, metric.details, members, self.hashes)


@rowwise(batch=128)
def _nearest_by_class(
    rows: tuple[Floats, Indices, Indices],
    to_examples: Callable[..., Floats],
    details: Callable[..., Floats],
    members: Indices,
    hashes: Indices,
) -> Floats:
    """Find each class's nearest examples. `members[class]` lists them all, padded with -1."""
    (vectors, y, own), xp = rows, namespace(rows[0])
    is_self = (own[:, None, None] == hashes[members]) & (y >= 0)[:, None, None]
    is_out = (is_self | (members < 0))[..., None]
    distances = xp.where(is_out, np.inf, to_examples(vectors)[:, members])
    nearest, index = _smallest(distances.reshape(len(y), len(members), -1).astype(np.float32))
    classes, copies = xp.arange(len(members)), distances.shape[3]
    place = members[classes[:, None], index // copies].clip(0) * copies + index % copies
    # The only example of a class can say nothing of the rule, so all its voters are absent.
    is_alone = ((y[:, None] == classes) & xp.isinf(nearest).all(2)).any(1)
    nearest = xp.where(is_alone[:, None], np.inf, nearest.reshape(len(y), -1)).astype(float)
    nearest, place = xp.maximum(nearest, 1e-30), place.reshape(len(y), -1)
    log_distance = xp.minimum(xp.log(nearest), _ABSENT)
    return xp.hstack([log_distance, place, details(vectors, place, nearest)])


def _smallest(values: Floats) -> tuple[Floats, Indices]:
    """Find the smallest few along the last axis, padded with infinity, and where they lie."""
    xp, size = namespace(values), values.shape[2]
    padding = (0, 0), (0, 0), (0, max(_NEIGHBOURS - size, 0))
    values = xp.pad(values, padding, constant_values=np.inf)
    index: Indices | Array
    if isinstance(values, np.ndarray):
        index = np.sort(np.argpartition(values, _NEIGHBOURS - 1)[..., :_NEIGHBOURS])
    else:
        index = lax.top_k(-values, _NEIGHBOURS)[1]
    return xp.take_along_axis(values, index, 2), xp.minimum(index, size - 1)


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

    @abstractmethod
    def log_odds(self, data: Data, voters: Voters) -> Float[Array, "row voter"]:
        """Sample `sharpness` and the metric's sites. Give the log odds of copying each voter."""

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
        voters = Voters.of(data)
        is_absent = voters.log_distance > _ABSENT / 2
        present = voters._replace(log_distance=jnp.where(is_absent, 0, voters.log_distance))
        # These sites multiply each other, but none is the scale of a prior.
        with handlers.infer_config(config_fn=lambda _: {"strength": False}):
            noise = parameter("noise", self.noise, dist.Beta(1.5, 20.0), data)
            log_odds = jnp.where(is_absent, -_ABSENT, self.log_odds(data, present))
        by_class = log_odds.reshape(data.num_rows, data.num_classes, -1)
        votes = jax.nn.softmax(logsumexp(by_class, 2), 1)
        observe_labels(data, jnp.log((1 - noise) * votes + noise / data.num_classes + 1e-30))
