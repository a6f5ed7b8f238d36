"""A rough chart of the curves or sheets on which rows lie, for a smooth map to start from."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ssl_ppl.core.arrays import Floats, Indices, Matrix
from ssl_ppl.core.geometry.distances import relative_distances, squared_distances
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.graphs import Neighbours

_NEIGHBOURS, _LANDMARKS, _FUNCTIONS = 10, 48, 64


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
    """Coordinates from 0 to 1 that follow distances along the rows, as in Isomap.

    A curve is followed along a spanning tree alone, which opens it if it is closed.
    """
    distances = np.sqrt(squared_distances(points, points)) + 1e-6
    graph = csgraph.minimum_spanning_tree(np.triu(distances, 1))
    if dimensions > 1:
        graph = graph.maximum(_nearest(distances))
    landmarks = np.unique(np.linspace(0, len(points) - 1, _LANDMARKS).astype(int))
    squares = csgraph.dijkstra(graph, directed=False, indices=landmarks).T ** 2
    squares -= squares.mean(0)
    squares -= squares.mean(1, keepdims=True)
    axes = np.linalg.svd(squares, full_matrices=False).U[:, :dimensions]
    axes = np.pad(axes, [(0, 0), (0, dimensions - axes.shape[1])])
    return (axes.argsort(0).argsort(0) + 0.5) / len(points)


def _nearest(distances: Floats) -> Matrix:
    reach = np.sort(distances, 1)[:, : _NEIGHBOURS + 1][:, -1:]
    return sparse.csr_array(np.where(distances <= reach, distances, 0))
