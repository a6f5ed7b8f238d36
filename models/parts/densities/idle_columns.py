"""Columns that are plainly noise: related to no other column in the pool, nor to the labels.

It matters beside categories. Distances see a gap between any two levels, and so clusters where
there are none; and the pool cannot show that a lone category is what tells the classes apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc, fdtrc, gammaln, xlogy

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.geometry.distances import comparable_rows, dense
from ssl_ppl.core.geometry.k_means import group_means
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.rows.moments import quantiles
from ssl_ppl.models.parts.densities.categories import (
    CategoricalColumns,
    find_categories,
    real_columns,
)

_MOST_COMPARED = 128  # Among more columns, a few of noise do no harm.
_LABELS_A_CLASS = 10  # Fewer may well miss a difference between the classes.
_FALSE_ALARMS = 0.002  # the chance that a column of noise seems related to some other


def without_idle_categories(dataset: Dataset) -> Dataset:
    """The table with its categories of noise set to zero, unless nothing else would be left."""
    categories = find_categories(dataset)
    if not categories:
        return dataset
    is_useful, is_related = _are_related(dataset, categories)
    # If related columns told the classes, any other that did would be related to them too.
    if not (is_related & _differ_by_class(dataset, categories)).any():
        is_useful |= _tell_classes(dataset, categories)
    idle = [j for category in compress(categories, ~is_useful) for j in category.columns]
    if len(idle) in (0, dataset.num_features):
        return dataset
    is_kept = ~np.isin(np.arange(dataset.num_features), idle)
    X = dataset.X * is_kept
    return replace(dataset, X=sparse.csr_array(X) if dataset.is_sparse else X)


def idle_real_columns(
    dataset: Dataset, categories: Sequence[CategoricalColumns]
) -> tuple[int, ...]:
    """The real columns of noise, if the labels show that some category tells the classes apart."""
    real = real_columns(dataset, categories)
    if not (real and _tell_classes(dataset, categories).any()):
        return ()
    is_useful = _are_related(dataset, categories)[1] | _differ_by_class(dataset, categories)
    return tuple(compress(real, ~is_useful))


def alike_in_all_classes(
    dataset: Dataset, categories: Sequence[CategoricalColumns]
) -> NDArray[np.bool_]:
    """Whether the labels favour one set of shares for all classes, by three to one or more."""
    return _log_bayes_factors(dataset, categories) < -np.log(3)


def misleading_real_columns(
    dataset: Dataset, categories: Sequence[CategoricalColumns]
) -> tuple[int, ...]:
    """Those that would split the pool by themselves, though the labels show no difference in them.

    Components gain much by dividing a skewed column, or two columns that go together. If the
    classes were the cause of so plain a pattern, the labels would show it.
    """
    real, rows = real_columns(dataset, categories), _labelled(dataset)
    has_enough_labels = rows.weight.sum() >= _LABELS_A_CLASS * len(rows.classes) > 0
    if not (has_enough_labels and 0 < len(real) <= _MOST_COMPARED):
        return ()
    pool, _ = dataset.pool.sample(POOL_SAMPLE)
    X, share = dense(pool.X[:, real]), pool.weight / pool.weight.sum()
    Z = comparable_rows(pool.with_features(X))
    correlations = np.where(np.eye(len(real)), 0, Z.T * share @ Z)
    is_patterned = (np.abs(share @ Z**3) > 1) | (np.abs(correlations).max(0) > 0.5)
    cells = dense(rows.X[:, real])
    thirds = (cells > quantiles(X, pool.weight, [1 / 3, 2 / 3])[:, None]).sum(0)
    log_factors = [
        _log_bayes_factor(rows, own, 3) for own in np.where(np.isnan(cells), 3, thirds).T
    ]
    is_alike = np.less(log_factors, 0) & ~_differ_by_class(dataset, categories)
    return tuple(compress(real, is_patterned & is_alike))


def _are_related(
    dataset: Dataset, categories: Sequence[CategoricalColumns]
) -> list[NDArray[np.bool_]]:
    """For the categories, and for the real columns: whether a G-test ties each to any other."""
    real = real_columns(dataset, categories)
    count = len(categories) + len(real)
    if count > _MOST_COMPARED:
        return np.split(np.ones(count, bool), [len(categories)])
    rows, _ = dataset.pool.sample(POOL_SAMPLE)
    X, weight = dense(rows.X), rows.weight * len(rows) / len(dataset.pool)
    thirds = quantiles(X[:, real], weight, [1 / 3, 2 / 3])
    codes = [c.codes(X) for c in categories] + list((X[:, real] > thirds[:, None]).sum(0).T)
    blocks = [own[:, None] == np.unique(own[weight > 0]) for own in codes]
    levels, sizes = np.hstack(blocks).astype(float), np.array([own.shape[1] for own in blocks])
    observed, totals = levels.T * weight @ levels, weight @ levels
    terms = 2 * xlogy(observed, observed * weight.sum() / np.outer(totals, totals))
    member = np.repeat(np.eye(count), sizes, 0)
    freedom = np.maximum(np.outer(sizes - 1, sizes - 1), 1)
    chance = chdtrc(freedom, np.maximum(member.T @ terms @ member, 0)) + np.eye(count)
    return np.split(chance.min(1) < _FALSE_ALARMS / count, [len(categories)])


def _tell_classes(dataset: Dataset, categories: Sequence[CategoricalColumns]) -> NDArray[np.bool_]:
    """Whether the labels favour shares by class so much that none of them does so by chance."""
    return _log_bayes_factors(dataset, categories) > np.log(4 + 4 * len(categories))


def _log_bayes_factors(dataset: Dataset, categories: Sequence[CategoricalColumns]) -> Floats:
    rows = _labelled(dataset)
    return np.array([_log_bayes_factor(rows, c.codes(rows.X), c.size) for c in categories])


def _log_bayes_factor(rows: Dataset, codes: Indices, size: int) -> float:
    """How much the labels favour shares of the levels by class, over one set of shares for all."""
    counts = np.zeros((len(rows.classes), size + 1))
    np.add.at(counts, (rows.y, codes), rows.weight)
    return _log_evidence(counts[:, :-1]).sum() - _log_evidence(counts[:, :-1].sum(0))


def _log_evidence(counts: Floats) -> Floats:
    """Of the counts along the last axis, under Jeffreys's prior on their shares."""
    total = counts.shape[-1] / 2
    each = gammaln(counts + 0.5) - gammaln(0.5)
    return each.sum(-1) + gammaln(total) - gammaln(total + counts.sum(-1))


def _differ_by_class(
    dataset: Dataset, categories: Sequence[CategoricalColumns]
) -> NDArray[np.bool_]:
    """For each real column, whether an analysis of variance finds that the classes differ in it."""
    rows, real = _labelled(dataset), real_columns(dataset, categories)
    if not (real and len(rows)):
        return np.zeros(len(real), bool)
    Z = comparable_rows(rows.with_features(dense(rows.X[:, real])))
    means, totals = group_means(Z, rows.weight, rows.y, len(rows.classes))
    between, within = totals @ means**2, rows.weight @ (Z - means[rows.y]) ** 2 + 1e-12
    count = np.count_nonzero(totals)
    freedom = count - 1, totals.sum() - count
    return fdtrc(*freedom, between * freedom[1] / (within * max(freedom[0], 1))) < 0.01


def _labelled(dataset: Dataset) -> Dataset:
    has_class = (dataset.y >= 0) & (dataset.target is None)
    return dataset[np.flatnonzero(has_class)[:: 1 + has_class.sum() // POOL_SAMPLE]]
