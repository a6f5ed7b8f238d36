"""Affine warps of images, and their joint alignment (Seeger 2002, section 4.3).

A warp is six numbers: the departure of a 2 by 3 matrix from the identity, in coordinates that run
from -1 to 1 across the image.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.rowwise import namespace
from ssl_ppl.models.parts.bases.basis import padded

_ROUNDS = 30
_PRIOR_SCALE = 0.15  # A normal prior on a warp's numbers keeps images from shrinking to nothing.
FREEDOM = 30.0  # Neighbouring pixels err together, so an image counts as this many at any size.


def warp(image: Float[Array, "height width"], by: Float[Array, " 6"]) -> Array:
    """Warp an image by bilinear resampling, and flatten it. What lies beyond the edge is zero."""
    half = (np.array(image.shape)[:, None] - 1) / 2
    pixels = np.indices(image.shape).reshape(2, -1)
    source = pixels + half * (by.reshape(2, 3) @ _points(image.shape))
    return map_coordinates(image, list(source), order=1)


def warped(images: Floats, warps: Floats) -> Floats:
    """Apply every warp to every image, which gives `[image, warp, pixel]`."""
    with full_precision():
        return np.array([_under_each(image, warps) for image in images], np.float32)


_under_each = jax.jit(jax.vmap(warp, (None, 0)))


def tangents(images: Floats) -> Floats:
    """Give the slope of each image in each number of a warp, as `[image, number, pixel]`.

    Central differences find it without resampling, which is cheap enough for every new row.
    """
    xp, (count, height, width) = namespace(images), images.shape
    framed = xp.pad(images, ((0, 0), (1, 1), (1, 1)))
    down = (framed[:, 2:, 1:-1] - framed[:, :-2, 1:-1]) * (height - 1) / 4
    across = (framed[:, 1:-1, 2:] - framed[:, 1:-1, :-2]) * (width - 1) / 4
    gradient = xp.stack([down, across], 1).reshape(count, 2, 1, -1)
    return (gradient * _points((height, width))).reshape(count, 6, -1)


def _points(shape: tuple[int, ...]) -> Floats:
    """Give each pixel's two coordinates and a one, as `[3, pixel]`."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return np.stack([down, across, np.ones(shape)]).reshape(3, -1)


def congeal(images: Floats, group: Indices) -> Floats:
    """Find for each image the warp that brings it closest to the others of its group."""
    members = (group[:, None] == np.unique(group)).astype(float)
    with full_precision():
        return np.asarray(_congeal(padded(images), padded(members)))[: len(images)]


@jax.jit
def _congeal(images: Float[Array, "image height width"], members: Array) -> Array:
    def group_mean(values: Array) -> Array:
        return members @ ((members / members.sum(0)).T @ values)

    def gauss_newton(warps: Array, _: None) -> tuple[Array, None]:
        aligned = jax.vmap(warp)(images, warps)
        slopes = jax.vmap(_slopes)(images, warps)
        residual = aligned - group_mean(aligned)
        noise = jnp.sum(residual**2) / members.sum() / FREEDOM + 1e-12
        ridge = noise / _PRIOR_SCALE**2
        curvature = slopes @ slopes.mT + ridge * jnp.eye(6)
        gradient = slopes @ residual[..., None] + ridge * warps[..., None]
        warps -= 0.5 * jnp.linalg.solve(curvature, gradient)[..., 0]
        return warps - group_mean(warps), None  # A group as a whole may not drift.

    return lax.scan(gauss_newton, jnp.zeros((len(images), 6)), length=_ROUNDS)[0]


def _slopes(image: Array, by: Array) -> Float[Array, "6 pixel"]:
    """Differentiate over steps of half a pixel, since the true derivative jumps at every pixel."""
    step = 1 / max(image.shape)
    at = jax.vmap(partial(warp, image))
    return (at(by + step * jnp.eye(6)) - at(by - step * jnp.eye(6))) / (2 * step)
