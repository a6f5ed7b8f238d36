"""Graphs that link rows to their neighbours, and the functions that are smooth along them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.geometry.distances import relative_distances, squared_distances, unit_rows
from ssl_ppl.core.geometry.k_means import lloyd
from ssl_ppl.core.geometry.neighbours import Nearest, nearest
from ssl_ppl.core.rows.duplicates import row_hashes
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import Dataset, saved
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.scaling import PCA, Scaler, Scaling

LANDMARKS = 2000  # A graph has at most this many nodes, which stand for all the rows.
_NEIGHBOURS, _CHART_LANDMARKS, _FUNCTIONS = 10, 48, 64
_SHARPNESS = 12.0  # The last neighbour counts exp(-12) times as much as one at distance zero.


class Links(NamedTuple):
    """Each row's weighted links to its nearest landmarks."""

    landmark: Indices  #: [row, neighbour]
    share: Floats  #: [row, neighbour]; a row's shares sum to one
    radius: Floats  #: the distance to the row's last neighbour

    def matrix(self, num_landmarks: int) -> Matrix:
        """Lay the shares out as a sparse matrix `[row, landmark]`."""
        size, count = self.share.shape
        cells = self.share.ravel(), self.landmark.ravel(), np.arange(size + 1) * count
        return sparse.csr_array(cells, (size, num_landmarks))

    def average(self, values: Floats) -> Floats:
        """Extend `values[landmark, function]` to the rows, each the mean over the row's links."""
        if isinstance(self.share, np.ndarray):
            return self.matrix(len(values)) @ values
        return _average_on_device(self, values)


@saved("state.neighbours")
@dataclass(frozen=True, eq=False)
class Neighbours:
    """Links a point to its `count` nearest landmarks, at a width that adapts to the density."""

    landmarks: Floats
    count: int

    @classmethod
    def of(cls, points: Floats, rows: Dataset, count: int) -> Neighbours:
        """Take the distinct points as landmarks or, if they are too many, their k-means centres."""
        landmarks = points[np.sort(np.unique(row_hashes(points), return_index=True)[1])]
        if len(landmarks) > LANDMARKS:
            seeds = rows.rng().permutation(landmarks)[:LANDMARKS]
            _, landmarks = lloyd(points, rows.weight, seeds, steps=3)
        return cls(landmarks, min(count, len(landmarks)))

    def links(self, points: Floats) -> Links:
        return _weighted(nearest(points, self.landmarks, self.count))

    def spectrum(self, links: Links, weight: Floats, size: int) -> tuple[Floats, Floats]:
        """Find the Laplacian's lowest eigenvalues and their eigenvectors `[landmark, function]`.

        Landmarks are tied by the rows that link to both. Rows in dense regions tie them harder, so
        a few stray rows do not bridge a gap.
        """
        Z, radius = links.matrix(len(self.landmarks)), links.radius
        density = np.clip(np.median(radius) / radius, 0.01, 100) ** 2
        A = (Z.T @ sparse.diags_array(weight * density) @ Z).toarray()
        np.fill_diagonal(A, 0)
        A += 1e-9 * (A.mean() or 1)
        root = np.sqrt(A.sum(1))
        # The intercept covers the constant function, so it gets an eigenvalue above all others.
        constant = root / np.linalg.norm(root)
        laplacian = np.eye(len(A)) - A / np.outer(root, root) + 3 * np.outer(constant, constant)
        values, vectors = linalg.eigh(laplacian.astype(np.float32), driver="evd", overwrite_a=True)
        size = max(1, min(size, len(A) - 1))
        return np.maximum(values[:size].astype(float), 0), vectors[:, :size] / root[:, None]


@rowwise()
def _weighted(found: Nearest) -> Links:
    xp, last = namespace(found.landmark), found.squared_distance[:, -1:] + 1e-60
    share = xp.exp(-_SHARPNESS * found.squared_distance / last).astype(np.float32)
    return Links(found.landmark, share / share.sum(1, keepdims=True), xp.sqrt(last[:, 0]))


@rowwise(batch=256)
def _average_on_device(links: Links, values: Floats) -> Floats:
    return (links.share[:, None] @ values[links.landmark])[:, 0]


def given_links(dataset: Dataset, name: str, num_nodes: int) -> Matrix:
    """Read the user's links from each row to the training rows, and scale them to sum to one."""
    links = sparse.csr_array(dataset.extras[name], dtype=float)
    if links.shape[1:] != (num_nodes,) or not (np.isfinite(links.data) & (links.data >= 0)).all():
        raise ValueError(
            f"extras[{name!r}] must hold weights of zero or more, with a column for each of the "
            f"{num_nodes} training rows. Its shape is {links.shape}."
        )
    return sparse.diags_array(1 / np.maximum(links.sum(1), 1e-300)) @ links


def given_spectrum(adjacency: Matrix, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Find what `Neighbours.spectrum` does, but for the user's sparse graph of any size.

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
        spread = A @ (v / root) + faint * (v / root).sum(0)
        return spread / root - 3 * constant * (constant * v).sum(0)

    size = max(1, min(size, n - 1))
    if n <= LANDMARKS // 2:
        values, vectors = np.linalg.eigh(smooth(np.eye(n)))
    else:
        start = rng.normal(size=n)
        operator = LinearOperator((n, n), smooth, dtype=float)
        values, vectors = eigsh(operator, min(size, n - 2), which="LA", v0=start, tol=1e-4)
    return np.maximum(1 - values[-size:], 0), vectors[:, -size:] / root


def embedding(dataset: Dataset, scaling: Scaling) -> Basis:
    """Learn the vectors among which to seek neighbours: scaled rows, or PCA scores if long."""
    scaler = Scaler.of(dataset, scaling)
    if scaler.is_text:
        return _Topics(PCA.of(dataset, scaling))
    return PCA.of(dataset, scaling) if scaler.is_sparse or dataset.num_features > 512 else scaler


@saved("state.topics")
@dataclass(frozen=True, eq=False)
class _Topics:
    """Gives a document's direction among the main topics, since the rest of its words is noise."""

    principal: PCA

    def __call__(self, dataset: Dataset) -> Floats:
        return unit_rows(self.principal(dataset)[:, :32])


def connected_classes(points: Floats, rows: Dataset) -> Indices:
    """Give each row the class of the label that is nearest to it along dense regions."""
    neighbours = Neighbours.of(points, rows, 2 * _NEIGHBOURS)
    links = neighbours.links(points)
    roughness, functions = neighbours.spectrum(links, rows.weight, _FUNCTIONS)
    smooth, labelled = links.average(functions) / (roughness + 1e-6), rows.y >= 0
    if not labelled.any():
        return np.arange(len(rows)) % len(rows.classes)
    nearest = rows.y[labelled][relative_distances(smooth, smooth[labelled]).argmin(1)]
    return np.where(labelled, rows.y, nearest)


def chart(points: Floats, dimensions: int) -> Floats:
    """Give points coordinates from 0 to 1 along the curve or sheet on which they lie, by Isomap.

    A curve is followed along a spanning tree alone, which opens it if it is closed.
    """
    distances = np.sqrt(squared_distances(points, points)) + 1e-6
    graph = csgraph.minimum_spanning_tree(np.triu(distances, 1))
    if dimensions > 1:
        reach = np.sort(distances, 1)[:, : _NEIGHBOURS + 1][:, -1:]
        graph = graph.maximum(sparse.csr_array(np.where(distances <= reach, distances, 0)))
    landmarks = np.unique(np.linspace(0, len(points) - 1, _CHART_LANDMARKS).astype(int))
    squares = csgraph.dijkstra(graph, directed=False, indices=landmarks).T ** 2
    squares -= squares.mean(0)
    squares -= squares.mean(1, keepdims=True)
    axes = np.linalg.svd(squares, full_matrices=False).U[:, :dimensions]
    axes = np.pad(axes, [(0, 0), (0, dimensions - axes.shape[1])])
    return (axes.argsort(0).argsort(0) + 0.5) / len(points)
