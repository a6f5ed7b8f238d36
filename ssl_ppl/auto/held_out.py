"""Predict each labelled row without its label, to learn how well a fit will do on new rows."""

from typing import Any

import numpy as np
from scipy import special

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.labels.shares import stratified
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.threads import interruptible
from ssl_ppl.fitting.posterior import Posterior
from ssl_ppl.fitting.single import fit_dataset
from ssl_ppl.inference.evidence.latent_gaussian import label_limit


def scored_rows(dataset: Dataset) -> Indices:
    """Choose the labelled rows that get held-out predictions: all, up to a few hundred."""
    labelled = np.flatnonzero(dataset.y >= 0)
    limit = label_limit(len(dataset.classes))
    return labelled[stratified(dataset.y[labelled], limit, dataset.rng())]


@interruptible
def held_out_log_probs(
    fitted: Posterior, dataset: Dataset, folds: int, **options: Any
) -> tuple[Floats, str]:
    """Give the held-out log probabilities `[row, class]` of the `scored_rows`, and their method.

    A Gaussian process has them in closed form, and draws can be reweighted. A point estimate of
    any other model is fitted again for each fold, with `options`.
    """
    rows = scored_rows(dataset)
    if fitted._result.left_out is not None:
        return fitted._result.left_out, "Laplace"
    if next(iter(fitted.draws.values())).shape[1] >= 100:
        return _reweighted(fitted, dataset[rows]), "importance"
    return _cross_validated(fitted, dataset, rows, folds, options), f"{folds}-fold"


def _reweighted(fitted: Posterior, labelled: Dataset) -> Floats:
    """Leave each label out by truncated importance sampling, with weights `1 / p(label | draw)`."""
    log_p = fitted.thin(500)._at_each_draw("class_log_probs", fitted._encode(labelled))
    chains, draws, _ = log_p.shape
    log_p = log_p.reshape(chains * draws, len(fitted.classes), -1)[..., : len(labelled)]
    log_ratio = -log_p[:, labelled.y, np.arange(len(labelled))] * np.minimum(labelled.weight, 1)
    ceiling = special.logsumexp(log_ratio, 0) - np.log(len(log_p)) / 2
    log_weight = special.log_softmax(np.minimum(log_ratio, ceiling), 0)
    return special.logsumexp(log_p + log_weight[:, None], 0).T


def _cross_validated(
    fitted: Posterior, dataset: Dataset, rows: Indices, folds: int, options: dict[str, Any]
) -> Floats:
    """Refit for each fold. A held-out row's cells are hidden too, as a mixture would fit them."""
    y, count = dataset.y[rows], len(dataset.classes)
    log_p = np.full((len(rows), count), -np.log(count))
    order = np.argsort(y, kind="stable")
    order = order[np.bincount(y)[y[order]] > 1]  # A class's only label has to stay.
    for held in filter(len, (order[fold::folds] for fold in range(folds))):
        refit = fit_dataset(fitted.model, dataset.without(rows[held]), fitted.method, **options)
        log_p[held] = np.log(np.maximum(refit._average(dataset[rows[held]])[0], 1e-300))
    return log_p
