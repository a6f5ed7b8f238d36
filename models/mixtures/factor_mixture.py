"""Components that are factor analysers (Seeger 2002, sections 1.1 and 2.1)."""

from dataclasses import dataclass

from ssl_ppl.core.arrays import Floats
from ssl_ppl.models.mixtures.joint_mixture import JointMixture
from ssl_ppl.models.mixtures.separator_mixture import SeparatorMixture
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, saved
from ssl_ppl.models.parts.densities.gaussians import FactorAnalyser, Noise
from ssl_ppl.models.parts.densities.mixture import MixtureModel
from ssl_ppl.models.parts.fields import Prior


@saved("model.factor-mixture")
@dataclass(frozen=True, kw_only=True)
class FactorMixture(Model):
    """Each class lies near a flat subspace of few dimensions, or near a few of them.

    Args:
        centers_per_class: how many factor analysers each class has.
        weights: the prior of their shares, or their known values.

    The other fields are `FactorAnalyser`'s.
    """

    rank: int = 4
    noise: Noise = "shared"
    centers_per_class: int = 1
    weights: Prior = None
    loc: Prior = None
    loadings: Prior = None
    variance: Prior = None

    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        _ = self._mixture  # Building it checks the fields.

    def prepare(self, dataset: Dataset) -> object:
        return self._mixture.prepare(dataset)

    def encode(self, dataset: Dataset, state: object) -> tuple[Dataset, object]:
        return self._mixture.encode(dataset, state)

    def decode(self, X: Floats, state: object) -> Floats:
        return self._mixture.decode(X, state)

    def program(self, data: Data) -> None:
        self._mixture.program(data)

    @property
    def _mixture(self) -> MixtureModel:
        family = FactorAnalyser(self.rank, self.noise, self.loc, self.loadings, self.variance)
        if self.centers_per_class == 1:
            return JointMixture(family=family, weights=self.weights)
        return SeparatorMixture(
            family=family, weights=self.weights, centers_per_class=self.centers_per_class
        )
