"""The observation sites of generative programs, which give `log p(x, k)` for each row."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ssl_ppl.core.contract.kernel import Mixture, SelectedMixture
from ssl_ppl.core.contract.observations import Given, MixtureObservation
from ssl_ppl.core.contract.row_terms import ByRow, RowTerms
from ssl_ppl.core.contract.sites import CLASSES_ONLY, as_log_label, observe
from ssl_ppl.core.families import as_family, with_axes
from ssl_ppl.core.families.base import ComponentsLike, Family
from ssl_ppl.core.families.by_row import RowDependent, depends_on_rows, log_densities
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.numerics import safe_log


def observe_mixture(
    data: Data,
    weights: ArrayLike,
    components: ComponentsLike,
    table: ArrayLike | None = None,
    *,
    log_label: ArrayLike | None = None,
) -> None:
    """End a generative program: `p(x, t) = sum_k weights[k] components[k](x) table[k, t]`.

    Labels are observed where known and summed out elsewhere (Seeger 2002, eq. 4 and 12), and
    missing cells are marginalised.

    Args:
        weights: `P(k)`, of shape `[components]`, or `[rows, components]` if it depends on the row.
        components: `P(x | k)`, a distribution with batch shape `[components]` or `[rows,
            components]`, and event shape `[columns]`; or a list of `(columns, distribution)`
            pairs, for their product.
        table: `P(t | k)`, of shape `[components, classes]`. Without it, component k is class k.
        log_label: the log likelihood of what is known of each row's label, under each class, of
            shape `[rows, classes]`. It replaces that of the given labels, `data.log_label`.
    """
    observe(_of_components(data, weights, components, table, log_label))


def observe_joint(
    data: Data,
    log_joint: ArrayLike,
    table: ArrayLike | None = None,
    *,
    log_label: ArrayLike | None = None,
) -> None:
    """End any generative program, given `log_joint[row, k] = log p(x, k)` for its latent states k.

    `table` and `log_label` are as in `observe_mixture`. The program deals with missing cells.
    """
    log_joint = with_axes(log_joint, 1)
    count = _num_components(data, log_joint, table)
    if log_joint.shape != (data.num_rows, count):
        raise ValueError(
            f"log_joint must have shape {(data.num_rows, count)}, rows by components, but it has "
            f"{log_joint.shape}. Sum over the columns; and unless there is one component a class, "
            "pass table=."
        )
    family = RowDependent(shape=(count, data.num_features))
    observe(_observation(data, jnp.ones(count), family, table, [log_joint.T], log_label, None))


def observe_selected(
    data: Data,
    weights: ArrayLike,
    components: ComponentsLike,
    rates: ArrayLike,
    table: ArrayLike | None = None,
) -> None:
    """As `observe_mixture`, where a row of class t gets its label with probability `rates[t]`.

    Having no label is then evidence too (Seeger 2002, section 5.3). Predictions are for rows of
    the whole population.
    """
    if (rates := jnp.asarray(rates)).shape != (data.num_classes,):
        raise ValueError(
            f"The rates must have shape ({data.num_classes},), one a class, not {rates.shape}."
        )
    whole = _of_components(data, weights, components, table, None)
    observe(replace(whole, mixture=SelectedMixture.of(whole.population, rates)))


def _of_components(
    data: Data,
    weights: ArrayLike,
    components: ComponentsLike,
    table: ArrayLike | None,
    log_label: ArrayLike | None,
) -> MixtureObservation:
    """Leave to the kernel's fast path all that the rows share, and make row terms of the rest."""
    weights = with_axes(weights, 1)
    count = _num_components(data, weights, table)
    if weights.shape not in ((count,), (data.num_rows, count)):
        raise ValueError(
            f"The weights must have shape ({count},), or {(data.num_rows, count)} if they depend "
            f"on the row, but they have {weights.shape}. Unless there is one component a class, "
            "pass table=."
        )
    family = as_family(components, (count, data.num_features), data.num_rows)
    given, terms = Given(weights, components), []
    if depends_on_rows(components):
        block = data.rows.block(jnp.int32(0), data.num_rows)
        terms = log_densities(components, block, data.num_features)
    if weights.ndim == 2:
        weights, terms = jnp.ones(count), [*terms, safe_log(weights.T)]
    return _observation(data, weights, family, table, terms, log_label, given)


def _observation(
    data: Data,
    weights: Array,
    family: Family,
    table: ArrayLike | None,
    terms: list[Array],
    log_label: ArrayLike | None,
    given: Given | None,
) -> MixtureObservation:
    shape, table = (len(weights), data.num_classes), None if table is None else with_axes(table, 2)
    if table is not None and table.shape != shape:
        raise ValueError(
            f"The table must have shape {shape}, components by classes, but it has {table.shape}."
        )
    row_terms, own = None, as_log_label(data, log_label)
    if terms or own is not None:
        log_joint = sum(terms, jnp.zeros((len(weights), data.num_rows)))
        row_terms = RowTerms(log_joint, None if own is None else own.T)
    mixture = Mixture(weights, table, family, row_terms and ByRow(row_terms))
    return MixtureObservation(data, mixture, mixture, given, row_terms, log_label=own)


def _num_components(data: Data, each: Array, table: ArrayLike | None) -> int:
    """Count the components: one a class, or else as many as `each` has on its last axis."""
    if data.target is not None:
        raise ValueError(CLASSES_ONLY)
    return data.num_classes if table is None and data.num_classes else each.shape[-1]
