"""Classify with a few labels and many unlabelled rows: NumPyro models, JAX back ends."""

from importlib import import_module
from typing import TYPE_CHECKING

from ssl_ppl.version import __version__ as __version__

if TYPE_CHECKING:
    from ssl_ppl import models as models
    from ssl_ppl import plots as plots
    from ssl_ppl.advice.active import suggest as suggest
    from ssl_ppl.advice.contrast import contrast as contrast
    from ssl_ppl.advice.evaluation import compare as compare
    from ssl_ppl.advice.evaluation import learning_curve as learning_curve
    from ssl_ppl.app.api import fit as fit
    from ssl_ppl.app.estimator import SemiSupervisedClassifier as SemiSupervisedClassifier
    from ssl_ppl.app.estimator import SemiSupervisedRegressor as SemiSupervisedRegressor
    from ssl_ppl.app.loading import load as load
    from ssl_ppl.app.report.page import write_report as write_report
    from ssl_ppl.app.splitting import LabeledKFold as LabeledKFold
    from ssl_ppl.auto.ensemble import Ensemble as Ensemble
    from ssl_ppl.auto.weighing import Auto as Auto
    from ssl_ppl.core.contract.mixture_sites import observe_joint as observe_joint
    from ssl_ppl.core.contract.mixture_sites import observe_mixture as observe_mixture
    from ssl_ppl.core.contract.mixture_sites import observe_selected as observe_selected
    from ssl_ppl.core.contract.sites import observe_features as observe_features
    from ssl_ppl.core.contract.sites import observe_inputs as observe_inputs
    from ssl_ppl.core.contract.sites import observe_labels as observe_labels
    from ssl_ppl.core.contract.sites import observe_loss as observe_loss
    from ssl_ppl.core.contract.sites import pool_factor as pool_factor
    from ssl_ppl.core.contract.sites import pool_penalty as pool_penalty
    from ssl_ppl.core.rows.data import Data as Data
    from ssl_ppl.core.runtime.devices import connect as connect
    from ssl_ppl.fitting.checking import check as check
    from ssl_ppl.fitting.log_posterior import log_posterior as log_posterior
    from ssl_ppl.fitting.posterior import Posterior as Posterior
    from ssl_ppl.inference.problem import ConvergenceWarning as ConvergenceWarning
    from ssl_ppl.tables.drift import DriftWarning as DriftWarning

# Names load on first use: the command line answers without JAX, and `fit` without scikit-learn.
_EXPORTS = {
    "advice.active": ["suggest"],
    "advice.contrast": ["contrast"],
    "advice.evaluation": ["compare", "learning_curve"],
    "app.api": ["fit"],
    "app.estimator": ["SemiSupervisedClassifier", "SemiSupervisedRegressor"],
    "app.loading": ["load"],
    "app.report.page": ["write_report"],
    "app.splitting": ["LabeledKFold"],
    "auto.weighing": ["Auto"],
    "auto.ensemble": ["Ensemble"],
    "core.contract.mixture_sites": ["observe_joint", "observe_mixture", "observe_selected"],
    "core.contract.sites": [
        "observe_features",
        "observe_inputs",
        "observe_labels",
        "observe_loss",
        "pool_factor",
        "pool_penalty",
    ],
    "core.rows.data": ["Data"],
    "core.runtime.devices": ["connect"],
    "fitting.checking": ["check"],
    "fitting.log_posterior": ["log_posterior"],
    "fitting.posterior": ["Posterior"],
    "inference.problem": ["ConvergenceWarning"],
    "tables.drift": ["DriftWarning"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # Type checkers go by the imports above, and so can flag a misspelt name.
    __all__ = ["models", *_HOMES]  # `plots` needs an extra, so `import *` leaves it out.

    def __getattr__(name: str) -> object:
        if name in ("models", "inference", "plots"):
            return import_module(f"ssl_ppl.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'ssl_ppl' has no attribute {name!r}")
        return getattr(import_module(f"ssl_ppl.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "plots", "__version__"]
