"""The zoo. Each model is a frozen dataclass whose call is a NumPyro program."""

from ssl_ppl.core.model import Model
from ssl_ppl.models.components import (
    Bernoulli,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
    Product,
    StudentT,
)
from ssl_ppl.models.joint_mixture import JointMixture
from ssl_ppl.models.separator_mixture import SeparatorMixture
from ssl_ppl.models.text_mixture import TextMixture

ZOO: dict[str, type[Model]] = {
    "joint-mixture": JointMixture,
    "separator-mixture": SeparatorMixture,
    "text-mixture": TextMixture,
}

__all__ = [
    "ZOO",
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "JointMixture",
    "Model",
    "Multinomial",
    "Poisson",
    "Product",
    "SeparatorMixture",
    "StudentT",
    "TextMixture",
]
