"""Tests for idle columns: noise that is related neither to another column nor to the labels.

They matter in tables with categories. Any two levels lie a gap apart, so a category of noise looks
like clusters. Only the labels can tell it from a category that alone separates the classes.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc, gammaln, xlogy

from ssl_ppl.core.arrays import Floats, Indices, Mask
from ssl_ppl.core.geometry.distances import comparable_rows, dense
from ssl_ppl.core.geometry.k_means import group_means
from ssl_ppl.core.rows.moments import quantiles
from ssl_ppl.models.parts import POOL_SAMPLE, Dataset
from ssl_ppl.models.parts.densities.categories import (
    CategoricalColumns,
    find_categories,
    real_columns,
)

_MOST_COMPARED = 128  # Among more columns, a few of noise do no harm.
_LABELS_A_CLASS = 10  # Fewer may well miss a difference between the classes.
_FALSE_ALARMS = 0.002  # This is the chance that a column of noise seems related to some other.


def without_idle_categories(dataset: Dataset) -> Dataset:
    """Set the table's categories of noise to zero, unless nothing else would be left."""
    categories = find_categories(dataset)
    idle = ColumnTests(dataset, categories).idle_categorical_columns() if categories else []
    if len(idle) in (0, dataset.num_features):
        return dataset
    X = dataset.X * ~np.isin(np.arange(dataset.num_features), idle)
    return replace(dataset, X=sparse.csr_array(X) if dataset.is_sparse else X)


def class_difference_p_values(labelled: Dataset) -> Floats:
    """Test each dense column by an analysis of variance. Too few labels give NaN."""
    Z, weight, y = comparable_rows(labelled), labelled.weight, labelled.y
    means, totals = group_means(Z, weight, y, len(labelled.classes))
    between, within = totals @ means**2, weight @ (Z - means[y]) ** 2 + 1e-12
    count = np.count_nonzero(totals)
    freedom = count - 1, totals.sum() - count
    return fdtrc(*freedom, between * freedom[1] / (within * max(freedom[0], 1)))


class ColumnTests:
    """Tests a table's columns against each other on the pool, and against the labels."""

    def __init__(self, dataset: Dataset, categories: Sequence[CategoricalColumns]) -> None:
        self.pool, self.categories = dataset.pool, categories
        self.real = real_columns(dataset, categories)
        with_class = np.flatnonzero((dataset.y >= 0) & (dataset.target is None))
        self.labelled = rows = dataset[with_class[:: 1 + len(with_class) // POOL_SAMPLE]]
        log_factors = np.array(
            [self._log_bayes_factor(c.codes(rows.X), c.size) for c in categories]
        )
        #: For each category, whether the labels favour shares by class by more than chance would.
        self.tells_classes: Mask = log_factors > np.log(4 + 4 * len(categories))
        #: For each category, whether they favour one set of shares for all by three to one.
        self.is_alike: Mask = log_factors < -np.log(3)

    def idle_categorical_columns(self) -> list[int]:
        """Find the columns of the categories that are noise."""
        is_useful, is_related = self._are_related()
        # If related columns told the classes, any other that did would be related to them too.
        if not (is_related & self._differ_by_class()).any():
            is_useful |= self.tells_classes
        return [j for category in compress(self.categories, ~is_useful) for j in category.columns]

    def idle_real_columns(self) -> set[int]:
        """Find the real columns of noise, provided that some category tells the classes apart."""
        if not (self.real and self.tells_classes.any()):
            return set()
        return set(compress(self.real, ~(self._are_related()[1] | self._differ_by_class())))

    def misleading_real_columns(self) -> set[int]:
        """Find real columns that would split the pool, though the classes do not differ in them.

        Components gain much by dividing a skewed column, or two columns that go together. If the
        classes were the cause of so plain a pattern, the labels would show it.
        """
        real, rows = self.real, self.labelled
        has_enough_labels = rows.weight.sum() >= _LABELS_A_CLASS * len(rows.classes) > 0
        if not (has_enough_labels and 0 < len(real) <= _MOST_COMPARED):
            return set()
        pool, _ = self.pool.sample(POOL_SAMPLE)
        X, share = dense(pool.X[:, real]), pool.weight / pool.weight.sum()
        Z = comparable_rows(pool.with_features(X))
        correlations = np.where(np.eye(len(real)), 0, Z.T * share @ Z)
        is_patterned = (np.abs(share @ Z**3) > 1) | (np.abs(correlations).max(0) > 0.5)
        cells = dense(rows.X[:, real])
        thirds = (cells > quantiles(X, pool.weight, [1 / 3, 2 / 3])[:, None]).sum(0)
        codes = np.where(np.isnan(cells), 3, thirds).T
        is_alike = np.array([self._log_bayes_factor(own, 3) < 0 for own in codes])
        return set(compress(real, is_patterned & is_alike & ~self._differ_by_class()))

    def _are_related(self) -> list[Mask]:
        """Whether a G-test ties each category, and then each real column, to any other column."""
        real, categories = self.real, self.categories
        count = len(categories) + len(real)
        if count > _MOST_COMPARED:
            return np.split(np.ones(count, bool), [len(categories)])
        rows, _ = self.pool.sample(POOL_SAMPLE)
        X, weight = dense(rows.X), rows.weight * len(rows) / len(self.pool)
        thirds = quantiles(X[:, real], weight, [1 / 3, 2 / 3])
        codes = [c.codes(X) for c in categories] + list((X[:, real] > thirds[:, None]).sum(0).T)
        blocks = [own[:, None] == np.unique(own[weight > 0]) for own in codes]
        levels, sizes = np.hstack(blocks).astype(float), np.array([own.shape[1] for own in blocks])
        # G = 2 sum observed log(observed / expected), over the pairs of levels of two columns
        observed, totals = levels.T * weight @ levels, weight @ levels
        terms = 2 * xlogy(observed, observed * weight.sum() / np.outer(totals, totals))
        member = np.repeat(np.eye(count), sizes, 0)
        freedom = np.maximum(np.outer(sizes - 1, sizes - 1), 1)
        p_value = chdtrc(freedom, np.maximum(member.T @ terms @ member, 0)) + np.eye(count)
        return np.split(p_value.min(1) < _FALSE_ALARMS / count, [len(categories)])

    def _differ_by_class(self) -> Mask:
        """For each real column, whether an analysis of variance finds that the classes differ."""
        rows = self.labelled
        if not (self.real and len(rows)):
            return np.zeros(len(self.real), bool)
        return class_difference_p_values(rows.with_features(dense(rows.X[:, self.real]))) < 0.01

    def _log_bayes_factor(self, codes: Indices, size: int) -> float:
        """Weigh the evidence that the levels' shares differ by class, against one set for all."""
        counts = np.zeros((len(self.labelled.classes), size + 1))
        np.add.at(counts, (self.labelled.y, codes), self.labelled.weight)
        return float(_log_evidence(counts[:, :-1]).sum() - _log_evidence(counts[:, :-1].sum(0)))


def _log_evidence(counts: Floats) -> Floats:
    """Compute the log marginal likelihood of `counts[..., level]` under Jeffreys's prior."""
    total = counts.shape[-1] / 2
    each = gammaln(counts + 0.5) - gammaln(0.5)
    return each.sum(-1) + gammaln(total) - gammaln(total + counts.sum(-1))
