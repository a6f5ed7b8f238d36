"""Every entry solves a problem that needs its assumption, and a control without it does not.

A control is a classifier of the labels alone, the entry with its key term switched off, or the
entry itself on the labelled rows alone. So an entry that lost that term, or ignored the pool,
would fail here. Errors are measured on rows that the fit has not seen.
"""

import pkgutil
import warnings
from dataclasses import replace
from importlib import import_module

import claims
import numpy as np
import pytest
from claims import NEAREST_NEIGHBOUR, NEW, WITHOUT_POOL

import ssl_ppl
from ssl_ppl import models

CLAIMS = [
    claim
    for group in pkgutil.iter_modules(claims.__path__)
    for claim in import_module(f"claims.{group.name}").CLAIMS
]
NAMES = {entry: name for name, entry in models.ZOO.items()}


def held_out_error(model, problem, uses_pool=True):
    """The share of wrong classes, or the root mean square error of real targets."""
    X, truth, is_labelled, extras = problem
    rows, new = np.split(np.arange(len(truth)), [-NEW])
    if model is NEAREST_NEIGHBOUR or not uses_pool:
        rows = rows[is_labelled[rows]]
    if model is NEAREST_NEIGHBOUR:
        return 1 - model.fit(X[rows], truth[rows]).score(X[new], truth[new])

    def given(rows):
        return {"extras": {name: values[rows] for name, values in (extras or {}).items()}}

    is_real = truth.dtype.kind == "f"
    y = np.where(is_labelled, truth, np.nan if is_real else -1)
    task = "regression" if is_real else "classification"
    found = ssl_ppl.fit(model, X[rows], y[rows], task=task, **given(rows)).predict(
        X[new], **given(new)
    )
    return np.sqrt(np.mean((found - truth[new]) ** 2)) if is_real else np.mean(found != truth[new])


def test_every_entry_makes_a_claim():
    assert {type(claim.model) for claim in CLAIMS} == NAMES.keys()


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: NAMES[type(claim.model)])
def test_it_wins_where_its_assumption_is_needed(claim):
    problem = claim.problem(np.random.default_rng(0))
    assert held_out_error(claim.model, problem) <= claim.low
    warnings.filterwarnings("ignore", "The unlabelled rows have outvoted")  # A control may fail so.
    for control in claim.controls:
        if control is WITHOUT_POOL:
            error = held_out_error(claim.model, problem, uses_pool=False)
        elif isinstance(control, dict):
            error = held_out_error(replace(claim.model, **control), problem)
        else:
            error = held_out_error(control, problem)
        assert error >= claim.high, control
