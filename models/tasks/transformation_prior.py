"""A prior over warps, learned from related images (Seeger 2002, section 4.3)."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats, Indices, LabelsLike, TableLike
from ssl_ppl.core.geometry.distances import dense, squared_distances
from ssl_ppl.core.geometry.k_means import clustered
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.rowwise import namespace, rowwise
from ssl_ppl.models.parts import Data, Dataset, saved
from ssl_ppl.models.parts.bases.congealing import FREEDOM, congeal, tangents, warped
from ssl_ppl.models.parts.classifiers.neighbour_rule import Metric, NeighbourModel, Voters
from ssl_ppl.models.parts.fields import Prior, positive

_IMAGES, _PIXELS = 512, 2**18  # Congealing aligns at most this many images, and pixels in all.
_COPIES = 2**13  # All the examples together have at most this many warped copies.


@saved("model.transformation-prior")
@dataclass(frozen=True, kw_only=True)
class TransformationPrior(NeighbourModel):
    """Rows are images, and each is a labelled example under a warp like those of related images.

    The prior over warps is a kernel density. Its centres come from congealing, and each example is
    copied under each of them. The program weighs the centres, and integrates over each kernel.

    Args:
        shape: the height and width of an image. By default it is square.
        related: `(X, y)`, labelled images of other classes, from which congealing learns the
            warps. By default it aligns clusters of the pool.
        num_copies: how many warped copies stand for each example.
        spread: the prior of how widely these classes vary in each of a warp's six numbers, where
            the related images vary by one.
        smoothing: the prior of the kernel's width, as a share of that spread. At zero, the copies
            are compared as they are.
    """

    shape: tuple[int, int] | None = None
    related: tuple[TableLike, LabelsLike] | None = None
    num_copies: int = 256
    spread: Prior = None
    smoothing: Prior = None

    def distances(self, dataset: Dataset, examples: Dataset) -> Metric:
        require_counts(num_copies=self.num_copies)
        canvas = Canvas.of(dataset, self.shape)
        warps = congeal(*self._groups(dataset, canvas))
        count = max(1, min(self.num_copies, _COPIES // len(examples)))
        # An example and a new image each lie one warp away from their class's ideal.
        first, second = dataset.rng().choice(warps, (2, count))
        between = (first - second) * (np.arange(count) > 0)[:, None]
        unit = np.sqrt(2 * warps.var(0)) + 1e-9
        return Copies(canvas, warped(canvas(examples), between), between / unit, unit)

    def log_odds(self, data: Data, voters: Voters) -> Array:
        sharpness = positive("sharpness", self.sharpness, 10.0, 0.7, data)
        spread = positive("spread", self.spread, 1.0, 0.2, data, warp=6)
        smoothing = positive("smoothing", self.smoothing, 1.0, 0.5, data)
        # The centres were drawn at a spread of one, so importance weights give them any other.
        log_weight = data.state**2 @ (1 - spread**-2) / 2
        left = _unexplained(voters.details, smoothing * spread)
        log_distance = voters.log_distance + jnp.log(left) / 2
        return log_weight[voters.place % len(log_weight)] - sharpness * log_distance

    def _groups(self, dataset: Dataset, canvas: Canvas) -> tuple[Floats, Indices]:
        """Choose the images to align, and say which of them show the same thing."""
        limit = int(np.clip(_PIXELS // dataset.num_features, 32, _IMAGES))
        if self.related is not None:
            rows, _ = _read_related(self.related, dataset.num_features, dataset.seed).sample(limit)
            return canvas(rows), rows.y
        rows, _ = dataset.without_labels().sample(limit)
        images, rng = canvas(rows), dataset.rng()
        flat = images.reshape(len(rows), -1)
        return images, clustered(flat, rows.weight, len(dataset.classes), rng)[0]


def _unexplained(details: Array, width: Float[Array, " 6"]) -> Float[Array, "row voter"]:
    """Find what share of each squared distance is left after the best warp within the kernel.

    An image is nearly linear in so small a warp, so that is a ridge regression on its tangents.
    """
    gram, pull = jnp.split(details.reshape(len(details), -1, 6) * width, [6], 1)
    inverse = jnp.linalg.inv(width[:, None] * gram + jnp.eye(6))
    return jnp.maximum(1 - (pull @ inverse * pull).sum(2), 1e-6)


@saved("state.canvas")
@dataclass(frozen=True, eq=False)
class Canvas:
    """Turns rows into images whose background is zero. A missing pixel takes the pool's mean."""

    mean: Floats  #: [height, width]
    background: float
    unit: float

    @classmethod
    def of(cls, dataset: Dataset, shape: tuple[int, int] | None) -> Canvas:
        size = dataset.num_features
        sides = (math.isqrt(size),) * 2 if shape is None else tuple(np.ravel(shape))
        if len(sides) != 2 or math.prod(sides) != size or min(sides) < 2:
            found = "which is no square" if shape is None else f"but shape is {shape}"
            raise ValueError(
                f"transformation-prior needs rows that are images. X has {size} columns, {found}. "
                "Give TransformationPrior(shape=(height, width)), at least 2 by 2."
            )
        mean, scale = dataset.summary
        image = mean.reshape(sides)
        edge = np.r_[image[0], image[-1], image[:, 0], image[:, -1]]
        return cls(image, float(np.median(edge)), float(scale.max()))

    def __call__(self, dataset: Dataset) -> Floats:
        return _images(dense(dataset.cells), self.mean, self.background, self.unit)


@rowwise()
def _images(X: Floats, mean: Floats, background: float, unit: float) -> Floats:
    xp, images = namespace(X), X.reshape(-1, *mean.shape)
    return xp.clip((xp.where(xp.isnan(images), mean, images) - background) / unit, -1e9, 1e9)


@saved("state.copies")
@dataclass(frozen=True, eq=False)
class Copies:
    """Measures the distances from any image to warped copies of the examples."""

    canvas: Canvas
    pixels: Floats  #: [example, copy, pixel]
    warps: Floats  #: [copy, number], each copy's warp in `unit`s
    unit: Floats  #: the standard deviation of each number between two related images

    @property
    def state(self) -> Floats:
        return self.warps

    def vectors(self, dataset: Dataset) -> Floats:
        return self.canvas(dataset)

    @property
    def to_examples(self) -> Partial:
        return Partial(_to_copies, self.pixels.astype(float))

    @property
    def details(self) -> Partial:
        return Partial(_along_tangents, self.pixels, self.unit)


def _to_copies(pixels: Floats, images: Floats) -> Floats:
    copies = pixels.reshape(-1, pixels.shape[2])
    squares = squared_distances(images.reshape(len(images), -1), copies)
    return namespace(images).sqrt(squares).reshape(len(images), *pixels.shape[:2])


def _along_tangents(
    pixels: Floats, unit: Floats, images: Floats, place: Indices, distance: Floats
) -> Floats:
    """Give the products of an image's tangents with each other, and with its gap to each voter.

    The gaps have length one, and the tangents are in units of the noise in the nearest gap.
    """
    xp, count = namespace(images), len(images)
    noise = distance.min(1).clip(1e-2) / FREEDOM**0.5
    slopes = tangents(images) * unit[:, None] / noise[:, None, None]
    voters = pixels.reshape(-1, pixels.shape[2])[place]
    gaps = images.reshape(count, 1, -1).astype(pixels.dtype) - voters
    pull = gaps @ slopes.mT.astype(pixels.dtype) / distance.clip(1e-2)[..., None]
    return xp.hstack([slopes @ slopes.mT, pull]).reshape(count, -1)


def _read_related(related: object, num_pixels: int, seed: int) -> Dataset:
    if not isinstance(related, tuple | list) or len(related) != 2:
        raise ValueError("related must be a pair (X, y) of images and their labels.")
    rows = Dataset.from_arrays(*related, seed=seed)
    if rows.num_features != num_pixels:
        raise ValueError(f"The related images have {rows.num_features} pixels, not {num_pixels}.")
    if np.bincount(rows.y[rows.y >= 0], minlength=1).max() < 2:
        raise ValueError("The related images must hold at least two of some class.")
    return rows.labelled
