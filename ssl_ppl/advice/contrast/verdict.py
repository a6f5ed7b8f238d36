"""Say in words what each fit is enough for."""

import html
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ssl_ppl.fitting.posterior import Posterior

_NOTICEABLE = 0.02  # a share of the rows, or a mean change in probability
_FAR = 0.5  # posterior standard deviations
_NARROW = 0.8
_UNRELIABLE_K = 0.7  # Vehtari and others, "Pareto smoothed importance sampling", 2024


class Contrast(pd.DataFrame):
    """The frame that `contrast` gives. Its printed form ends in its `verdict`."""

    _metadata = ["verdict"]  # noqa: RUF012
    verdict: str

    def __repr__(self) -> str:
        return f"{self.to_string(float_format='{:.3g}'.format)}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        sentences = "".join(f"<p>{html.escape(line)}</p>" for line in self.verdict.splitlines())
        return self.to_html(float_format="{:.3g}".format) + sentences


def verdict(table: pd.DataFrame, fits: Mapping[str, Posterior], reference: str) -> str:
    lines = [_judged(name, row, reference) for name, row in table.iterrows() if name != reference]
    if concerns := fits[reference].concerns:
        lines.insert(0, f"The reference, {reference}, has not converged. {concerns[0]}")
    return "\n".join(lines) or f"There is no other fit to set beside {reference}."


def _judged(name: str, row: pd.Series, reference: str) -> str:
    """Say in a sentence or two what one fit is enough for."""
    change = f"probabilities move by {100 * row['probability_change']:.1f} points"
    if not np.isnan(row["class_change"]):
        change = f"{row['class_change']:.1%} of the rows change class, and {change}"
    faults = []
    if row["shift"] > _FAR:
        faults.append(f"{row['site']} is {row['shift']:.1f} standard deviations off")
    if row["spread"] == 0:
        faults.append("it is one point, and gives no uncertainty")
    elif not _NARROW < row["spread"] < 1 / _NARROW:
        faults.append(f"its spreads are {row['spread']:.2f} times those of {reference}")
    if row["pareto_k"] > _UNRELIABLE_K:
        faults.append("its Pareto k shows that it misses some of the posterior")
    if row["class_change"] > _NOTICEABLE or row["probability_change"] > _NOTICEABLE:
        more = f" Also, {'; '.join(faults)}." if faults else ""
        return f"{name} is not enough: against {reference}, {change}.{more}"
    if faults:
        advice = f"For the parameters, use {reference}"
        return f"{name} is enough to predict: {change}. {advice}: {'; '.join(faults)}."
    return f"{name} is enough, to predict and for the parameters: {change}."
