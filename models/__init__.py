"""The zoo. Each model is a frozen dataclass whose call is a NumPyro program."""

from ssl_ppl.core.model import Model
from ssl_ppl.models.adaptive_regularization import AdaptiveRegularization
from ssl_ppl.models.cluster_kernel import ClusterKernel
from ssl_ppl.models.co_training import CoTraining
from ssl_ppl.models.components import (
    Bernoulli,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
    Product,
    StudentT,
)
from ssl_ppl.models.densities import HiddenMarkov, MixtureDensity, pad_sequences
from ssl_ppl.models.features import Combined, FeatureModel
from ssl_ppl.models.fisher_kernel import FisherKernel
from ssl_ppl.models.gp import GP
from ssl_ppl.models.graph_prior import GraphPrior
from ssl_ppl.models.input_dependent import InputDependent
from ssl_ppl.models.joint_mixture import JointMixture
from ssl_ppl.models.kernel_proportions import KernelProportions
from ssl_ppl.models.logistic import Logistic
from ssl_ppl.models.principal_prior import PrincipalPrior
from ssl_ppl.models.restricted_bayes import RestrictedBayes
from ssl_ppl.models.separator_mixture import SeparatorMixture
from ssl_ppl.models.text_mixture import TextMixture

ZOO: dict[str, type[Model]] = {
    "joint-mixture": JointMixture,
    "separator-mixture": SeparatorMixture,
    "text-mixture": TextMixture,
    "logistic": Logistic,
    "gp": GP,
    "input-dependent": InputDependent,
    "cluster-kernel": ClusterKernel,
    "graph-prior": GraphPrior,
    "fisher-kernel": FisherKernel,
    "co-training": CoTraining,
    "kernel-proportions": KernelProportions,
    "adaptive-regularization": AdaptiveRegularization,
    "restricted-bayes": RestrictedBayes,
}

__all__ = [
    "GP",
    "ZOO",
    "AdaptiveRegularization",
    "Bernoulli",
    "Categorical",
    "ClusterKernel",
    "CoTraining",
    "Combined",
    "FeatureModel",
    "FisherKernel",
    "Gaussian",
    "GraphPrior",
    "HiddenMarkov",
    "InputDependent",
    "JointMixture",
    "KernelProportions",
    "Logistic",
    "MixtureDensity",
    "Model",
    "Multinomial",
    "Poisson",
    "PrincipalPrior",
    "Product",
    "RestrictedBayes",
    "SeparatorMixture",
    "StudentT",
    "TextMixture",
    "pad_sequences",
]
