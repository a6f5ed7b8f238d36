"""Everything that a file may hold, by tag. A tag never changes, wherever its class moves.

A change to the fields of a class here needs a step in `migrations`.
"""

from dataclasses import fields
from typing import Any

import jax
import numpy as np

from ssl_ppl import ensemble, models, stacking
from ssl_ppl.auto import Auto
from ssl_ppl.core import dataset, moments
from ssl_ppl.core.model import Encoder
from ssl_ppl.core.rows import Fixed
from ssl_ppl.estimator import SemiSupervisedClassifier, SemiSupervisedRegressor
from ssl_ppl.inference import Result
from ssl_ppl.models import (
    adaptive_regularization,
    balanced,
    categories,
    cluster_kernel,
    clusters,
    co_boost,
    co_training,
    coach,
    features,
    fisher_kernel,
    graph_prior,
    graphs,
    input_dependent,
    inputs,
    kernel_proportions,
    landmarks,
    local_experts,
    mixed_columns,
    mixture_metric,
    neighbour_rule,
    pool_bases,
    principal_prior,
    response_coaching,
    restricted_bayes,
    spaces,
    transformation_prior,
    views,
)
from ssl_ppl.posterior import Posterior
from ssl_ppl.regression import RegressionPosterior
from ssl_ppl.storage.foreign import DISTRIBUTIONS, VALUES
from ssl_ppl.storage.kind import Kind, attributes, record
from ssl_ppl.tables import columns, drift
from ssl_ppl.tables.columns import category, quantity, text, vector

_RECORDS = {
    "auto": Auto,
    "columns": columns.Columns,
    "columns.category": category.Category,
    "columns.left-out": columns.LeftOut,
    "columns.quantity": quantity.Quantity,
    "columns.range": drift.Range,
    "columns.shares": drift.Shares,
    "columns.text": text.Text,
    "columns.vector": vector.Vector,
    "dataset": dataset.Dataset,
    "dataset.summary": moments.Summary,
    "ensemble": ensemble.Ensemble,
    "ensemble.labels": stacking.Labels,
    "ensemble.member": ensemble.Member,
    "ensemble.notes": ensemble.Notes,
    "ensemble.stack": stacking.Stack,
    "family.bernoulli": models.Bernoulli,
    "family.categorical": models.Categorical,
    "family.factor-analyser": models.FactorAnalyser,
    "family.gaussian": models.Gaussian,
    "family.multinomial": models.Multinomial,
    "family.poisson": models.Poisson,
    "family.product": models.Product,
    "family.student-t": models.StudentT,
    "fixed": Fixed,
    "model.combined": models.Combined,
    "model.hidden-markov": models.HiddenMarkov,
    "model.mixture-density": models.MixtureDensity,
    "model.pool-gp": models.PoolGP,
    "model.principal-prior": models.PrincipalPrior,
    "result": Result,
    "state.agreement": co_training._Agreement,
    "state.bases": features.Bases,
    "state.canvas": transformation_prior.Canvas,
    "state.category": categories.Category,
    "state.clusters": clusters.Clusters,
    "state.coached": response_coaching.Coached,
    "state.copies": transformation_prior.Copies,
    "state.drawn-clusters": cluster_kernel._Draws,
    "state.eigenfunctions": graph_prior._Eigenfunctions,
    "state.fisher-scores": fisher_kernel.FisherScores,
    "state.given-links": graph_prior._GivenLinks,
    "state.inputs": inputs.FittedInputs,
    "state.joint-density": restricted_bayes.JointDensity,
    "state.linear-basis": landmarks.LinearBasis,
    "state.memberships": cluster_kernel._Memberships,
    "state.moments": adaptive_regularization.Moments,
    "state.nearest-links": graph_prior._NearestLinks,
    "state.neighbours": graphs.Neighbours,
    "state.nystroem": pool_bases.Nystroem,
    "state.on-columns": views.OnColumns,
    "state.partition": coach.Partition,
    "state.paths": mixture_metric.Paths,
    "state.polynomials": adaptive_regularization.Polynomials,
    "state.pool": balanced.Pool,
    "state.principal": spaces.Principal,
    "state.radial-basis": landmarks.RadialBasis,
    "state.regions": local_experts.Regions,
    "state.rescaled": pool_bases.Rescaled,
    "state.space": spaces.Space,
    "state.spheres": cluster_kernel._Spheres,
    "state.split": mixed_columns.Split,
    "state.stumps": co_boost.Stumps,
    "state.topics": graph_prior._Topics,
    "state.views": co_training._Views,
    "state.voters": neighbour_rule.Voters,
    "state.whitened": principal_prior._Whitened,
    "state.windows": kernel_proportions.Windows,
}
_FUNCTIONS = {"function.shared-components": input_dependent.shared_components}

_POSTERIOR_STATE = [field.name for field in fields(Posterior) if field.name != "_program"]


def _posterior(cls: Any) -> Kind:
    def join(*parts: Any) -> Any:
        posterior = object.__new__(cls)
        posterior.__setstate__(dict(zip(_POSTERIOR_STATE, parts, strict=True)))
        return posterior

    return attributes(cls, *_POSTERIOR_STATE)._replace(join=join, settings=())


def _estimator(cls: Any) -> Kind:
    parameters = tuple(cls().get_params(deep=False))

    def split(estimator: Any) -> list[Any]:
        learned = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
        return [*(getattr(estimator, name) for name in parameters), learned]

    def join(*parts: Any) -> Any:
        estimator = cls(**dict(zip(parameters, parts[:-1], strict=True)))
        vars(estimator).update(parts[-1])
        return estimator

    return Kind(cls, (*parameters, "learned"), split, join, settings=parameters)


def _function(function: Any) -> Kind:
    return Kind(function, (), lambda _: [], lambda: function)


KINDS: dict[str, Kind] = {
    **VALUES,
    **DISTRIBUTIONS,
    **{tag: record(cls) for tag, cls in _RECORDS.items()},
    **{f"model.{name}": record(cls) for name, cls in models.ZOO.items()},
    **{tag: _function(function) for tag, function in _FUNCTIONS.items()},
    "encoder": record(Encoder)._replace(settings=("model",)),
    "posterior": _posterior(Posterior),
    "posterior.regression": _posterior(RegressionPosterior),
    "estimator": _estimator(SemiSupervisedClassifier),
    "estimator.regression": _estimator(SemiSupervisedRegressor),
}
_TAGS = {kind.cls: tag for tag, kind in KINDS.items()}


def tag_of(value: Any) -> str | None:
    """A subclass has no tag: it may behave differently, so it is the user's own code."""
    if isinstance(value, np.generic | jax.Array):
        return _TAGS[np.generic if isinstance(value, np.generic) else jax.Array]
    if any(value is function for function in _FUNCTIONS.values()):
        return _TAGS[value]
    return _TAGS.get(type(value))
