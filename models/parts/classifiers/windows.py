"""A joint density of features and classes: windows on the labelled rows and on the pool's clusters.

Any mixture of the inputs gives the clusters, through its responsibilities for a sample of rows.
"""

from typing import NamedTuple

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.runtime.rowwise import namespace
from ssl_ppl.models.parts import Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis, padded
from ssl_ppl.models.parts.classifiers.balanced import label_matrix


@saved("state.joint-density")
class JointDensity(NamedTuple):
    """Spherical Gaussians, each with its mass in each class."""

    loc: Floats
    width: Floats
    mass: Floats  #: [Gaussian, class]; it sums to the number of labels

    @classmethod
    def of(cls, loc: Floats, width: float, mass: Floats) -> JointDensity:
        """Put a Parzen window on each labelled row."""
        loc = padded(loc, mode="edge")
        return cls(loc, np.full(len(loc), width), padded(mass))

    def with_clusters(
        self, rows: ClusteredRows, responsibilities: Floats, share: float
    ) -> JointDensity:
        """Move a `share` of the mass to windows on the clusters' centres.

        Each cluster is divided among the classes as its labels are. It abstains by the weight of
        one label, so a cluster that holds none has no say.
        """
        xp, r = namespace(responsibilities), responsibilities.T
        size, votes = (r @ rows.weight)[:, None] + 1e-12, r @ rows.labels
        centres = (r * rows.weight) @ rows.features / size
        mass = size * votes / (votes.sum(1, keepdims=True) + 1)
        return JointDensity(
            xp.vstack([self.loc, centres]),
            xp.append(self.width, xp.full(len(r), self.width[0])),
            xp.vstack([(1 - share) * self.mass, share * self.mass.sum() * mass / mass.sum()]),
        )


@saved("state.clustered-rows")
class ClusteredRows(NamedTuple):
    """A sample of the rows, from which the clusters take their centres and their classes."""

    features: Floats
    weight: Floats
    labels: Floats  #: [row, class]: the weight of each row's label; zero if it has none

    @classmethod
    def of(cls, rows: Dataset, basis: Basis) -> ClusteredRows:
        labels = (rows.weight * (rows.y >= 0))[:, None] * label_matrix(rows)
        return cls(basis(rows), rows.weight, labels)
