"""The zoo. Each model is a frozen dataclass whose call is a NumPyro program."""

from ssl_ppl.core.model import Model
from ssl_ppl.models.margins.anderson_logistic import AndersonLogistic
from ssl_ppl.models.margins.max_entropy_discrimination import MaxEntropyDiscrimination
from ssl_ppl.models.margins.null_category import NullCategory
from ssl_ppl.models.margins.restricted_bayes import RestrictedBayes
from ssl_ppl.models.margins.transductive_svm import TransductiveSVM
from ssl_ppl.models.mixtures.cluster_then_label import ClusterThenLabel
from ssl_ppl.models.mixtures.factor_mixture import FactorMixture
from ssl_ppl.models.mixtures.gtm_mixture import GTMMixture
from ssl_ppl.models.mixtures.joint_mixture import JointMixture
from ssl_ppl.models.mixtures.kernel_proportions import KernelProportions
from ssl_ppl.models.mixtures.local_experts import LocalExperts
from ssl_ppl.models.mixtures.mixture_metric import MixtureMetric
from ssl_ppl.models.mixtures.mixture_of_experts import MixtureOfExperts
from ssl_ppl.models.mixtures.selected_labels import SelectedLabels
from ssl_ppl.models.mixtures.separator_mixture import SeparatorMixture
from ssl_ppl.models.mixtures.text_mixture import TextMixture
from ssl_ppl.models.parts.classifiers.composite import Combined
from ssl_ppl.models.parts.classifiers.features import FeatureModel, PoolGP
from ssl_ppl.models.parts.densities.components import Bernoulli, Categorical, Multinomial, Poisson
from ssl_ppl.models.parts.densities.gaussians import FactorAnalyser, Gaussian, StudentT
from ssl_ppl.models.parts.densities.hidden_markov import HiddenMarkov, pad_sequences
from ssl_ppl.models.parts.densities.mixture import MixtureDensity, Product
from ssl_ppl.models.priors.adaptive_regularization import AdaptiveRegularization
from ssl_ppl.models.priors.cluster_kernel import ClusterKernel
from ssl_ppl.models.priors.fisher_kernel import FisherKernel
from ssl_ppl.models.priors.gp import GP
from ssl_ppl.models.priors.graph_prior import GraphPrior
from ssl_ppl.models.priors.input_dependent import InputDependent
from ssl_ppl.models.priors.logistic import Logistic
from ssl_ppl.models.priors.principal_prior import PrincipalPrior
from ssl_ppl.models.tasks.mixture_coaching import MixtureCoaching
from ssl_ppl.models.tasks.multitask import Multitask
from ssl_ppl.models.tasks.response_coaching import ResponseCoaching
from ssl_ppl.models.tasks.transformation_prior import TransformationPrior
from ssl_ppl.models.views.co_boost import CoBoost
from ssl_ppl.models.views.co_em import CoEM
from ssl_ppl.models.views.co_learning import CoLearning
from ssl_ppl.models.views.co_training import CoTraining
from ssl_ppl.models.views.imax import Imax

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
