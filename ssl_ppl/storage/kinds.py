"""Everything that a file may hold, by tag. A tag never changes, wherever its class moves.

A change to the fields of a class here needs a step in `versions`.
"""

from dataclasses import fields
from typing import Any

import jax
import numpy as np

from ssl_ppl import ensemble, models, stacking
from ssl_ppl.auto import Auto
from ssl_ppl.core import dataset
from ssl_ppl.core.model import Encoder
from ssl_ppl.core.rows import Fixed
from ssl_ppl.estimator import SemiSupervisedClassifier
from ssl_ppl.inference import Result
from ssl_ppl.models import (
    cluster_kernel,
    co_training,
    features,
    fisher_kernel,
    graph_prior,
    graphs,
    input_dependent,
    inputs,
    landmarks,
    principal_prior,
    spaces,
)
from ssl_ppl.posterior import Posterior
from ssl_ppl.storage.foreign import DISTRIBUTIONS, VALUES
from ssl_ppl.storage.kind import Kind, attributes, record
from ssl_ppl.tables import columns

_RECORDS = {
    "auto": Auto,
    "columns": columns.Columns,
    "columns.category": columns.Category,
    "columns.left-out": columns.LeftOut,
    "columns.quantity": columns.Quantity,
    "columns.text": columns.Text,
    "dataset": dataset.Dataset,
    "dataset.summary": dataset.Summary,
    "ensemble": ensemble.Ensemble,
    "ensemble.labels": stacking.Labels,
    "ensemble.member": ensemble.Member,
    "ensemble.notes": ensemble.Notes,
    "ensemble.stack": stacking.Stack,
    "fixed": Fixed,
    "result": Result,
    "family.bernoulli": models.Bernoulli,
    "family.categorical": models.Categorical,
    "family.gaussian": models.Gaussian,
    "family.multinomial": models.Multinomial,
    "family.poisson": models.Poisson,
    "family.product": models.Product,
    "family.student-t": models.StudentT,
    "model.cluster-kernel": models.ClusterKernel,
    "model.co-training": models.CoTraining,
    "model.combined": models.Combined,
    "model.fisher-kernel": models.FisherKernel,
    "model.gp": models.GP,
    "model.graph-prior": models.GraphPrior,
    "model.hidden-markov": models.HiddenMarkov,
    "model.input-dependent": models.InputDependent,
    "model.joint-mixture": models.JointMixture,
    "model.logistic": models.Logistic,
    "model.mixture-density": models.MixtureDensity,
    "model.principal-prior": models.PrincipalPrior,
    "model.separator-mixture": models.SeparatorMixture,
    "model.text-mixture": models.TextMixture,
    "state.agreement": co_training._Agreement,
    "state.bases": features._Bases,
    "state.drawn-clusters": cluster_kernel._Draws,
    "state.eigenfunctions": graph_prior._Eigenfunctions,
    "state.fisher-scores": fisher_kernel.FisherScores,
    "state.given-links": graph_prior._GivenLinks,
    "state.inputs": inputs.FittedInputs,
    "state.linear-basis": landmarks.LinearBasis,
    "state.memberships": cluster_kernel._Memberships,
    "state.nearest-links": graph_prior._NearestLinks,
    "state.neighbours": graphs.Neighbours,
    "state.principal": spaces.Principal,
    "state.radial-basis": landmarks.RadialBasis,
    "state.space": spaces.Space,
    "state.spheres": cluster_kernel._Spheres,
    "state.topics": graph_prior._Topics,
    "state.views": co_training._Views,
    "state.whitened": principal_prior._Whitened,
}
_FUNCTIONS = {"function.shared-components": input_dependent.shared_components}

_POSTERIOR_STATE = [field.name for field in fields(Posterior) if field.name != "_program"]
_PARAMETERS = tuple(SemiSupervisedClassifier().get_params(deep=False))


def _posterior(*parts: Any) -> Posterior:
    posterior = object.__new__(Posterior)
    posterior.__setstate__(dict(zip(_POSTERIOR_STATE, parts, strict=True)))
    return posterior


def _estimator_parts(estimator: SemiSupervisedClassifier) -> list[Any]:
    learned = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    return [*(getattr(estimator, name) for name in _PARAMETERS), learned]


def _estimator(*parts: Any) -> SemiSupervisedClassifier:
    estimator = SemiSupervisedClassifier(**dict(zip(_PARAMETERS, parts[:-1], strict=True)))
    for name, value in parts[-1].items():
        setattr(estimator, name, value)
    return estimator


def _function(function: Any) -> Kind:
    return Kind(function, (), lambda _: [], lambda: function)


KINDS: dict[str, Kind] = {
    **VALUES,
    **DISTRIBUTIONS,
    **{tag: record(cls) for tag, cls in _RECORDS.items()},
    **{tag: _function(function) for tag, function in _FUNCTIONS.items()},
    "encoder": record(Encoder)._replace(settings=("model",)),
    "posterior": attributes(Posterior, *_POSTERIOR_STATE)._replace(join=_posterior, settings=()),
    "estimator": Kind(
        SemiSupervisedClassifier,
        (*_PARAMETERS, "learned"),
        _estimator_parts,
        _estimator,
        settings=_PARAMETERS,
    ),
}
_TAGS = {kind.cls: tag for tag, kind in KINDS.items()}


def tag_of(value: Any) -> str | None:
    """A subclass has no tag: it may behave differently, so it is the user's own code."""
    if isinstance(value, np.generic | jax.Array):
        return _TAGS[np.generic if isinstance(value, np.generic) else jax.Array]
    if any(value is function for function in _FUNCTIONS.values()):
        return _TAGS[value]
    return _TAGS.get(type(value))
