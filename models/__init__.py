"""The zoo. Each model is a frozen dataclass whose call is a NumPyro program."""

from ssl_ppl.core.model import Model
from ssl_ppl.models.adaptive_regularization import AdaptiveRegularization
from ssl_ppl.models.cluster_kernel import ClusterKernel
from ssl_ppl.models.cluster_then_label import ClusterThenLabel
from ssl_ppl.models.co_em import CoEM
from ssl_ppl.models.co_training import CoTraining
from ssl_ppl.models.components import (
    Bernoulli,
    Categorical,
    FactorAnalyser,
    Gaussian,
    Multinomial,
    Poisson,
    Product,
    StudentT,
)
from ssl_ppl.models.densities import HiddenMarkov, MixtureDensity, pad_sequences
from ssl_ppl.models.factor_mixture import FactorMixture
from ssl_ppl.models.features import Combined, FeatureModel
from ssl_ppl.models.fisher_kernel import FisherKernel
from ssl_ppl.models.gp import GP
from ssl_ppl.models.graph_prior import GraphPrior
from ssl_ppl.models.gtm_mixture import GTMMixture
from ssl_ppl.models.input_dependent import InputDependent
from ssl_ppl.models.joint_mixture import JointMixture
from ssl_ppl.models.kernel_proportions import KernelProportions
from ssl_ppl.models.local_experts import LocalExperts
from ssl_ppl.models.logistic import Logistic
from ssl_ppl.models.mixture_coaching import MixtureCoaching
from ssl_ppl.models.mixture_metric import MixtureMetric
from ssl_ppl.models.mixture_of_experts import MixtureOfExperts
from ssl_ppl.models.multitask import Multitask
from ssl_ppl.models.principal_prior import PrincipalPrior
from ssl_ppl.models.response_coaching import ResponseCoaching
from ssl_ppl.models.restricted_bayes import RestrictedBayes
from ssl_ppl.models.selected_labels import SelectedLabels
from ssl_ppl.models.separator_mixture import SeparatorMixture
from ssl_ppl.models.text_mixture import TextMixture
from ssl_ppl.models.transformation_prior import TransformationPrior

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
    "cluster-then-label": ClusterThenLabel,
    "mixture-metric": MixtureMetric,
    "local-experts": LocalExperts,
    "mixture-of-experts": MixtureOfExperts,
    "mixture-coaching": MixtureCoaching,
    "response-coaching": ResponseCoaching,
    "multitask": Multitask,
    "transformation-prior": TransformationPrior,
    "factor-mixture": FactorMixture,
    "gtm-mixture": GTMMixture,
    "selected-labels": SelectedLabels,
    "co-em": CoEM,
}

__all__ = [
    "GP",
    "ZOO",
    "AdaptiveRegularization",
    "Bernoulli",
    "Categorical",
    "ClusterKernel",
    "ClusterThenLabel",
    "CoEM",
    "CoTraining",
    "Combined",
    "FactorAnalyser",
    "FactorMixture",
    "FeatureModel",
    "FisherKernel",
    "GTMMixture",
    "Gaussian",
    "GraphPrior",
    "HiddenMarkov",
    "InputDependent",
    "JointMixture",
    "KernelProportions",
    "LocalExperts",
    "Logistic",
    "MixtureCoaching",
    "MixtureDensity",
    "MixtureMetric",
    "MixtureOfExperts",
    "Model",
    "Multinomial",
    "Multitask",
    "Poisson",
    "PrincipalPrior",
    "Product",
    "ResponseCoaching",
    "RestrictedBayes",
    "SelectedLabels",
    "SeparatorMixture",
    "StudentT",
    "TextMixture",
    "TransformationPrior",
    "pad_sequences",
]
