"""A linear or kernel classifier whose mean output on the pool is held at the classes' shares."""

from dataclasses import dataclass

from jax import Array
from jaxtyping import Float

from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.bases.kernels import Kernel, Rescaled, kernel_basis
from ssl_ppl.models.parts.bases.scaling import Scaler, Scaling
from ssl_ppl.models.parts.classifiers.balanced import PoolModel, balanced_intercept, centred, slopes
from ssl_ppl.models.parts.priors import Prior, parameter


@dataclass(frozen=True, kw_only=True)
class KernelMachine(PoolModel):
    """The base of the entries that keep a margin between the boundary and the rows.

    Args:
        kernel: "rbf" or "linear".
        length_scale: of the RBF kernel, in units of the pool's root-mean-square radius.
        norm: 2, or 1 for sparse weights on the columns, which needs the linear kernel.
        strength: the typical size of an output under the prior, or a prior for it.
        intercept: the prior of each class's mean output, or its fixed value.
    """

    kernel: Kernel = "rbf"
    length_scale: float = 1.0
    norm: int = 2
    strength: Prior = None
    intercept: Prior = None
    scaling: Scaling = "capped"

    def basis(self, dataset: Dataset) -> Basis:
        if self.norm == 2:
            return kernel_basis(dataset, self.kernel, self.scaling, self.length_scale)
        if (self.norm, self.kernel) != (1, "linear"):
            raise ValueError(
                f"norm must be 2, or 1 with kernel='linear'. It is {self.norm!r}, "
                f"with kernel={self.kernel!r}."
            )
        return Rescaled.of(dataset, Scaler.of(dataset, self.scaling))

    def outputs(self, data: Data, strength: float, precision: Array) -> Float[Array, "row class"]:
        """Sample a function that should be about one for a row's own class, and zero for others.

        `strength` is the default of that field, and `precision` holds the mean at the shares.
        """
        scale = parameter("strength", self.strength, strength, data)
        weights = scale * slopes(data, data.num_features, self.norm)
        return centred(data, weights) + balanced_intercept(data, self.intercept, precision)
