"""The local shape of an energy, as coordinates in which it is close to a standard normal's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference.energy import Energy

#: Multiplies each row of a matrix by the Hessian in scaled coordinates.
type HessianProduct = Callable[[Floats], Floats]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitening:
    """Coordinates `z` in which an energy is close to a standard normal's.

    They map to `centre + scale * A z`, where `A` stretches orthonormal `axes` by `gain`.
    """

    centre: Floats
    scale: Floats
    axes: Floats  #: [axis, parameter]
    gain: Floats

    @classmethod
    def diagonal(cls, centre: Floats, scale: Floats) -> Whitening:
        return cls(centre, scale, np.zeros((0, len(centre))), np.zeros(0))

    @property
    def is_dense(self) -> bool:
        return len(self.gain) == len(self.centre)

    @property
    def log_volume(self) -> float:
        """The log of the volume to which a unit cube of `z` maps."""
        return float(np.log(self.scale).sum() + np.log(self.gain).sum())

    def __call__[Vector: (Floats, Array)](self, z: Vector) -> Vector:
        if self.is_dense:
            return (z * self.gain) @ self.axes * self.scale + self.centre
        along = self.axes @ z if z.ndim == 1 else z @ self.axes.T  # XLA would copy the transpose.
        return (z + (along * (self.gain - 1)) @ self.axes) * self.scale + self.centre

    def pruned(self) -> Whitening:
        """Drop the axes that barely stretch. The number kept is rounded up, to share code."""
        count = padded_size(int(np.sum(np.abs(np.log(self.gain)) > 0.1)))
        kept = np.argsort(-np.abs(np.log(self.gain)))[:count]
        return Whitening(self.centre, self.scale, self.axes[kept], self.gain[kept])

    def widened(self, factor: float) -> Whitening:
        return replace(self, scale=self.scale * factor)

    def log_density(self, offsets: Floats) -> Floats:
        """Give the Gaussian's log density at these offsets from its centre, less `log 2 pi`s."""
        along = (scaled := offsets / self.scale) @ self.axes.T
        squares = np.square(scaled).sum(1) + np.square(along) @ (self.gain**-2 - 1)
        return -squares / 2 - self.log_volume

    def offsets(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw from the Gaussian that is standard in `z`, less its centre."""
        return self(rng.normal(size=(count, len(self.centre)))) - self.centre

    def roots(self, rng: np.random.Generator, count: int) -> Floats:
        """Give rows `r` whose `sum r r^T` is the covariance, or else `count` that estimate it."""
        size = len(self.centre)
        if self.is_dense:
            return self(np.eye(size)) - self.centre
        signs = rng.choice([-1.0, 1.0], (count, size))
        return self(signs / np.sqrt(count)) - self.centre

    def pull_back(self, gradient: Floats) -> Floats:
        """Turn gradients with respect to the vector into those with respect to `z`."""
        along = (gradient := self.scale * gradient) @ self.axes.T
        return (
            self.gain * along if self.is_dense else gradient + (along * (self.gain - 1)) @ self.axes
        )


def natural_scale(energy: Energy, at: Floats, guess: Floats | None = None) -> Floats:
    """Find, for each coordinate, about the step that changes the energy by one half.

    The Hessian's rows are equilibrated from a few random products (Ruiz's iteration), so the
    cost does not grow with the number of parameters.
    """
    rng = energy.rng()
    scale = np.full(len(at), 0.01) if guess is None else guess
    ceiling = np.where(energy.is_real, np.inf, 1.0)  # A logarithm never needs a longer stride.
    for _ in range(8):
        products = products_by_differences(energy, at, scale)(rng.choice([-1.0, 1.0], (3, len(at))))
        with np.errstate(over="ignore", invalid="ignore"):
            norms = np.nan_to_num(np.sqrt(np.mean(products**2, 0)), nan=1e4, posinf=1e4)
        change = np.clip(np.where(norms > 0, norms, 1) ** -0.5, 1e-3, 1e2)
        scale, before = np.minimum(scale * change, ceiling), scale
        if np.mean(np.abs(np.log(scale / before)) > 1) < 0.01:
            break
    return scale


def whiten(
    energy: Energy, at: Floats, scale: Floats, dense_limit: int, exact: bool = False
) -> tuple[Whitening, bool]:
    """Find the whitening at a mode, and say whether the curvature there is positive.

    Up to `dense_limit` parameters it holds the whole Hessian; beyond, its diagonal and its most
    unusual directions. Differences of gradients need no new compilation; `exact` uses autodiff.
    """
    multiplier = _by_autodiff if exact else products_by_differences
    if len(at) <= dense_limit:
        basis: Floats = np.eye(len(at))
        hessian = multiplier(energy, at, scale)(basis)
    else:
        scale = scale / np.sqrt(_diagonal(multiplier(energy, at, scale), len(at), energy.rng()))
        basis = _unusual_directions(multiplier(energy, at, scale), len(at), energy.rng())
        hessian = multiplier(energy, at, scale)(basis) @ basis.T
    curvature, rotation = np.linalg.eigh(np.nan_to_num(hessian + hessian.T, posinf=0, neginf=0) / 2)
    gain = np.maximum(np.abs(curvature), 1e-9 if exact else 1e-4) ** -0.5
    axes = rotation.T if len(at) <= dense_limit else rotation.T @ basis
    return Whitening(at, scale, axes, gain), bool(curvature.min() > 0)


def _diagonal(multiply: HessianProduct, size: int, rng: np.random.Generator) -> Floats:
    """Estimate the diagonal as Hutchinson does, within the range that equilibration allows."""
    probes = (rng.choice([-1.0, 1.0], (4, size)) for _ in range(16))
    return np.clip(np.mean([(multiply(v) * v).mean(0) for v in probes], 0), 0.05, None)


def _unusual_directions(multiply: HessianProduct, size: int, rng: np.random.Generator) -> Floats:
    """Find an orthonormal basis near the leading eigenvectors of the scaled Hessian minus one."""
    basis = rng.normal(size=(min(64, max(1, 2**22 // size)), size))
    for _ in range(2):
        basis /= np.abs(basis).max(1, keepdims=True)
        basis = np.linalg.qr(np.nan_to_num(multiply(basis) - basis).T).Q.T
    return basis


def products_by_differences(
    energy: Energy, at: Floats, scale: Floats, step: float = 0.1
) -> HessianProduct:
    def one(direction: Floats) -> Floats:
        ahead, behind = (
            energy.value_and_grad(at + h * scale * direction)[1] for h in (step, -step)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return scale * (ahead - behind) / (2 * step)

    return lambda directions: np.array([one(direction) for direction in directions])


def _by_autodiff(energy: Energy, at: Floats, scale: Floats) -> HessianProduct:
    return lambda directions: scale * np.asarray(hessian_products(energy, at, scale * directions))


@jax.jit
def hessian_products(
    energy: Energy, at: Float[Array, " parameter"], directions: Float[Array, "direction parameter"]
) -> Float[Array, "direction parameter"]:
    return lax.map(lambda v: jax.jvp(jax.grad(energy), (at,), (v,))[1], directions)
