"""One density a class (Seeger 2002, sections 1.3.1 and 2.2, eq. 4)."""

from dataclasses import dataclass, replace

from ssl_ppl.core.contract.mixture_sites import observe_mixture
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.densities.mixed_columns import MixedColumns
from ssl_ppl.models.parts.densities.mixture import MixtureModel
from ssl_ppl.models.parts.fields import proportions


@saved("model.joint-mixture")
@dataclass(frozen=True, kw_only=True)
class JointMixture(MixtureModel):
    """Each class is one cluster: `p(x, t) = weights_t p(x | t)`.

    The fields are `MixtureModel`'s. Here `weights` are the class proportions.
    """

    family: Components | str = "auto"

    @property
    def components(self) -> MixedColumns:
        return replace(super().components, are_classes=True)

    def program(self, data: Data) -> None:
        if not data.num_classes:
            raise ValueError(
                "JointMixture has one component for each class, so it cannot be a model of the "
                "inputs alone. Use MixtureDensity(num_components=...)."
            )
        each = {"class": data.num_classes}
        weights = proportions("weights", self.weights, 2.0, data, **each)
        observe_mixture(data, weights, self.components(data, data.state, **each))
