"""A probabilistic nearest-neighbour rule, for any distance that a model learns."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logsumexp

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.contract.sites import observe_labels
from ssl_ppl.core.model import GRADIENT_BASED, Accepts, Model
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.models.parts.priors import Prior, parameter, positive
from ssl_ppl.storage.forms import saved

#: From rows to their distances `[row, example, copy]`. An example may have several copies.
Distances = Callable[[Dataset], Floats]

_EXAMPLES, _VOTERS = 1024, 16
_ABSENT = 1e9  # the log distance of a neighbour that is not there


@saved("state.voters")
@dataclass(frozen=True, eq=False)
class Voters:
    """The labelled examples that vote."""

    distances: Distances
    labels: Indices
    hashes: Any

    def __call__(self, dataset: Dataset) -> Floats:
        """The log distances of each class's nearest voters, class after class."""
        step = int(np.clip(2**20 // self.distances(dataset[:1]).size, 16, 2048))
        starts = range(0, len(dataset), step)
        return np.vstack([self._nearest(dataset[start : start + step]) for start in starts])

    def _nearest(self, rows: Dataset) -> Floats:
        is_own = (row_hashes(rows.X)[:, None] == self.hashes) & (rows.y >= 0)[:, None]
        distances = self.distances(rows)
        distances[is_own] = np.inf
        nearest = np.full((len(rows), len(rows.classes), _VOTERS), np.inf)
        for label in np.unique(self.labels):
            own = distances.compress(self.labels == label, 1).reshape(len(rows), -1)
            own.partition(min(_VOTERS, own.shape[1]) - 1)
            own = np.sort(own[:, :_VOTERS])
            nearest[:, label, : own.shape[1]] = own
        # The only example of a class can say nothing of how sharp the rule is.
        nearest[(rows.y >= 0) & np.isinf(nearest[np.arange(len(rows)), rows.y, 0])] = 1
        return np.minimum(np.log(np.maximum(nearest, 1e-30)), _ABSENT).reshape(len(rows), -1)


@dataclass(frozen=True, kw_only=True)
class NeighbourModel(Model):
    """A row copies the label of an example, chosen with odds `distance ** -sharpness`.

    A labelled row is not its own neighbour, so the likelihood is a leave-one-out score.

    Args:
        sharpness: its prior.
        noise: the prior of the share of rows whose class is random instead.
    """

    sharpness: Prior = None
    noise: Prior = None

    accepts = Accepts(missing_cells=True)
    back_ends = GRADIENT_BASED
    needs_classes = True

    @abstractmethod
    def distances(self, dataset: Dataset, examples: Dataset) -> Distances:
        """Learn how far any row is from each of the examples."""

    def prepare(self, dataset: Dataset) -> Voters:
        labelled = dataset[np.flatnonzero((dataset.y >= 0) & (dataset.weight > 0))]
        if not len(labelled):
            raise ValueError("A nearest-neighbour rule needs a labelled row, and y holds none.")
        one_of_each = np.unique(labelled.y, return_index=True)[1]
        examples = labelled[np.union1d(labelled.sample(_EXAMPLES)[1], one_of_each)]
        return Voters(self.distances(dataset, examples), examples.y, row_hashes(examples.X))

    def encode(self, dataset: Dataset, state: Voters) -> tuple[Dataset, Any]:
        return dataset.with_features(state(dataset)), None

    def program(self, data: Data) -> None:
        sharpness = positive("sharpness", self.sharpness, 10.0, 0.7, data)
        noise = parameter("noise", self.noise, dist.Beta(1.5, 20.0), data)
        log_odds = -sharpness * data.X.reshape(data.num_rows, data.num_classes, -1)
        votes = jax.nn.softmax(logsumexp(log_odds, 2), 1)
        observe_labels(data, jnp.log((1 - noise) * votes + noise / data.num_classes + 1e-30))
