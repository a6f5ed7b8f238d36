"""The zoo. Each model is a frozen dataclass whose call is a NumPyro program."""

from ssl_ppl.core.model import Model
from ssl_ppl.models.adaptive_regularization import AdaptiveRegularization
from ssl_ppl.models.anderson import AndersonLogistic
from ssl_ppl.models.cluster_kernel import ClusterKernel
from ssl_ppl.models.cluster_then_label import ClusterThenLabel
from ssl_ppl.models.co_boost import CoBoost
from ssl_ppl.models.co_em import CoEM
from ssl_ppl.models.co_learning import CoLearning, PoolGP
from ssl_ppl.models.co_training import CoTraining
from ssl_ppl.models.combined import Combined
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
from ssl_ppl.models.features import FeatureModel
from ssl_ppl.models.fisher_kernel import FisherKernel
from ssl_ppl.models.gp import GP
from ssl_ppl.models.graph_prior import GraphPrior
from ssl_ppl.models.gtm_mixture import GTMMixture
from ssl_ppl.models.imax import Imax
from ssl_ppl.models.input_dependent import InputDependent
from ssl_ppl.models.joint_mixture import JointMixture
from ssl_ppl.models.kernel_proportions import KernelProportions
from ssl_ppl.models.local_experts import LocalExperts
from ssl_ppl.models.logistic import Logistic
from ssl_ppl.models.max_entropy import MaxEntropyDiscrimination
from ssl_ppl.models.mixture_coaching import MixtureCoaching
from ssl_ppl.models.mixture_metric import MixtureMetric
from ssl_ppl.models.mixture_of_experts import MixtureOfExperts
from ssl_ppl.models.multitask import Multitask
from ssl_ppl.models.null_category import NullCategory
from ssl_ppl.models.principal_prior import PrincipalPrior
from ssl_ppl.models.response_coaching import ResponseCoaching
from ssl_ppl.models.restricted_bayes import RestrictedBayes
from ssl_ppl.models.selected_labels import SelectedLabels
from ssl_ppl.models.separator_mixture import SeparatorMixture
from ssl_ppl.models.text_mixture import TextMixture
from ssl_ppl.models.transductive_svm import TransductiveSVM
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
    "cluster-then-label": ClusterThenLabel,
    "mixture-metric": MixtureMetric,
    "factor-mixture": FactorMixture,
    "gtm-mixture": GTMMixture,
    "local-experts": LocalExperts,
    "mixture-of-experts": MixtureOfExperts,
    "anderson-logistic": AndersonLogistic,
    "kernel-proportions": KernelProportions,
    "imax": Imax,
    "co-em": CoEM,
    "co-boost": CoBoost,
    "co-learning": CoLearning,
    "adaptive-regularization": AdaptiveRegularization,
    "restricted-bayes": RestrictedBayes,
    "transductive-svm": TransductiveSVM,
    "max-entropy-discrimination": MaxEntropyDiscrimination,
    "null-category": NullCategory,
    "mixture-coaching": MixtureCoaching,
    "response-coaching": ResponseCoaching,
    "multitask": Multitask,
    "transformation-prior": TransformationPrior,
    "selected-labels": SelectedLabels,
}

__all__ = [
    "GP",
    "ZOO",
    "AdaptiveRegularization",
    "AndersonLogistic",
    "Bernoulli",
    "Categorical",
    "ClusterKernel",
    "ClusterThenLabel",
    "CoBoost",
    "CoEM",
    "CoLearning",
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
    "Imax",
    "InputDependent",
    "JointMixture",
    "KernelProportions",
    "LocalExperts",
    "Logistic",
    "MaxEntropyDiscrimination",
    "MixtureCoaching",
    "MixtureDensity",
    "MixtureMetric",
    "MixtureOfExperts",
    "Model",
    "Multinomial",
    "Multitask",
    "NullCategory",
    "Poisson",
    "PoolGP",
    "PrincipalPrior",
    "Product",
    "ResponseCoaching",
    "RestrictedBayes",
    "SelectedLabels",
    "SeparatorMixture",
    "StudentT",
    "TextMixture",
    "TransductiveSVM",
    "TransformationPrior",
    "pad_sequences",
]
