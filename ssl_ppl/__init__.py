"""Classify with a few labels and many unlabelled rows: NumPyro models, JAX back ends."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssl_ppl import models
    from ssl_ppl import plots as plots  # Needs an extra, so `import *` leaves it out.
    from ssl_ppl.active import suggest
    from ssl_ppl.api import fit
    from ssl_ppl.auto import Auto
    from ssl_ppl.checking import check
    from ssl_ppl.core.data import Data
    from ssl_ppl.core.devices import connect
    from ssl_ppl.core.selection import observe_selected
    from ssl_ppl.core.sites import (
        observe_features,
        observe_inputs,
        observe_labels,
        observe_loss,
        observe_mixture,
        pool_factor,
        pool_penalty,
    )
    from ssl_ppl.ensemble import Ensemble
    from ssl_ppl.estimator import SemiSupervisedClassifier, SemiSupervisedRegressor
    from ssl_ppl.evaluation import compare, learning_curve
    from ssl_ppl.fitting import ConvergenceWarning
    from ssl_ppl.posterior import Posterior
    from ssl_ppl.report import write_report
    from ssl_ppl.splitting import LabeledKFold
    from ssl_ppl.storage import load
    from ssl_ppl.tables.drift import DriftWarning

__version__ = "0.3.0.dev0"

__all__ = [
    "Auto",
    "ConvergenceWarning",
    "Data",
    "DriftWarning",
    "Ensemble",
    "LabeledKFold",
    "Posterior",
    "SemiSupervisedClassifier",
    "SemiSupervisedRegressor",
    "check",
    "compare",
    "connect",
    "fit",
    "learning_curve",
    "load",
    "models",
    "observe_features",
    "observe_inputs",
    "observe_labels",
    "observe_loss",
    "observe_mixture",
    "observe_selected",
    "pool_factor",
    "pool_penalty",
    "suggest",
    "write_report",
]

# Names load on first use: the command line answers without JAX, and `fit` without scikit-learn.
_HOMES = {
    "Auto": "auto",
    "ConvergenceWarning": "fitting",
    "Data": "core.data",
    "DriftWarning": "tables.drift",
    "Ensemble": "ensemble",
    "LabeledKFold": "splitting",
    "Posterior": "posterior",
    "SemiSupervisedClassifier": "estimator",
    "SemiSupervisedRegressor": "estimator",
    "check": "checking",
    "compare": "evaluation",
    "connect": "core.devices",
    "fit": "api",
    "learning_curve": "evaluation",
    "load": "storage",
    "observe_features": "core.sites",
    "observe_inputs": "core.sites",
    "observe_labels": "core.sites",
    "observe_loss": "core.sites",
    "observe_mixture": "core.sites",
    "observe_selected": "core.selection",
    "pool_factor": "core.sites",
    "pool_penalty": "core.sites",
    "suggest": "active",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name in ("models", "inference", "plots"):
        return import_module(f"ssl_ppl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ssl_ppl' has no attribute {name!r}")
    return getattr(import_module(f"ssl_ppl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plots", "__version__"]
