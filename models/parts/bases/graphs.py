"""The smoothest functions on a graph, extended to any row through the nodes that it links to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ssl_ppl.core.arrays import Floats, Matrix
from ssl_ppl.core.geometry.k_means import lloyd
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.storage.forms import saved

LANDMARKS = 2000
_SHARPNESS = 12.0  # The last neighbour counts exp(-12) times as much as one at distance zero.


@saved("state.neighbours")
@dataclass(frozen=True, eq=False)
class Neighbours:
    """Links from a point to its nearest landmarks, at a width that adapts to the density."""

    landmarks: Floats
    count: int

    @classmethod
    def of(cls, points: Floats, weight: Floats, count: int) -> "Neighbours":
        """The landmarks are the distinct points or, if they are too many, k-means centres."""
        rng = np.random.default_rng(0)
        distinct = np.sort(np.unique(row_hashes(points), return_index=True)[1])
        landmarks = points[distinct]
        if len(distinct) > LANDMARKS:
            _, landmarks = lloyd(points, weight, rng.permutation(landmarks)[:LANDMARKS], steps=3)
        return cls(landmarks, min(count, len(landmarks)))

    @cached_property
    def index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        algorithm = "kd_tree" if self.landmarks.shape[1] <= 4 else "brute"
        return NearestNeighbors(n_neighbors=self.count, algorithm=algorithm).fit(self.landmarks)

    def links(self, points: Floats) -> tuple[Matrix, Floats]:
        """Each point's links, which sum to one, and the distance to its last neighbour."""
        distance, landmark = self.index.kneighbors(points)
        radius = distance[:, -1] + 1e-30
        share = np.exp(-_SHARPNESS * (distance / radius[:, None]) ** 2).astype(np.float32)
        share /= share.sum(1, keepdims=True)
        starts = np.arange(len(points) + 1) * share.shape[1]
        shape = len(points), len(self.landmarks)
        return sparse.csr_array((share.ravel(), landmark.ravel(), starts), shape), radius


def landmark_spectrum(
    links: Matrix, radius: Floats, weight: Floats, size: int
) -> tuple[Floats, Floats]:
    """The Laplacian's lowest eigenvalues, and its eigenfunctions `[landmark, function]`.

    Landmarks are tied by the rows that link to both. Rows in dense regions tie them harder, so
    a few stray rows do not bridge a gap.
    """
    density = np.clip(np.median(radius) / radius, 0.01, 100) ** 2
    A = (links.T @ sparse.diags_array(weight * density) @ links).toarray()
    np.fill_diagonal(A, 0)
    A += 1e-9 * (A.mean() or 1)
    root = np.sqrt(A.sum(1))
    constant = root / np.linalg.norm(root)  # The bias covers it, so it goes to the far end.
    laplacian = np.eye(len(A)) - A / np.outer(root, root) + 3 * np.outer(constant, constant)
    values, vectors = linalg.eigh(laplacian.astype(np.float32), driver="evd", overwrite_a=True)
    size = max(1, min(size, len(A) - 1))
    return np.maximum(values[:size].astype(float), 0), vectors[:, :size] / root[:, None]


def given_links(dataset: Dataset, name: str, num_nodes: int) -> Matrix:
    """The user's links from each row to the training rows, scaled to sum to one."""
    links = sparse.csr_array(dataset.extras[name], dtype=float)
    if links.shape[1:] != (num_nodes,) or not (np.isfinite(links.data) & (links.data >= 0)).all():
        raise ValueError(
            f"extras[{name!r}] must hold weights of zero or more, with a column for each of the "
            f"{num_nodes} training rows. Its shape is {links.shape}."
        )
    return sparse.diags_array(1 / np.maximum(links.sum(1), 1e-300)) @ links


def given_spectrum(adjacency: Matrix, size: int) -> tuple[Floats, Floats]:
    """As `landmark_spectrum`, for a sparse graph of any size.

    A faint link between all pairs keeps tiny islands from taking the smoothest functions.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    A = sparse.csr_array(adjacency, dtype=float)
    A, n = (A + A.T) / 2, A.shape[0]
    faint = 0.03 * (A.sum() or 1) / n**2
    root = np.sqrt(A.sum(1) + faint * n)[:, None]
    constant = root / np.linalg.norm(root)

    def smooth(v: Floats) -> Floats:
        v = v.reshape(n, -1)
        return (A @ (v / root) + faint * (v / root).sum(0)) / root - 3 * constant * (
            constant * v
        ).sum(0)

    size = max(1, min(size, n - 1))
    if n <= LANDMARKS // 2:
        values, vectors = np.linalg.eigh(smooth(np.eye(n)))
    else:
        start = np.random.default_rng(0).normal(size=n)
        operator = LinearOperator((n, n), smooth, dtype=float)
        values, vectors = eigsh(operator, min(size, n - 2), which="LA", v0=start, tol=1e-4)
    return np.maximum(1 - values[-size:], 0), vectors[:, -size:] / root
