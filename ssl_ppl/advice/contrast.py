"""Set several fits of one model beside a reference, to see whether a cheap one is enough."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ssl_ppl.auto.held_out import held_out_log_loss
from ssl_ppl.core.arrays import Extras, Floats, HostArray, LabelsLike, TableLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.fitting.axes import entry_name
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


def contrast(
    fits: Mapping[str, Any],
    X: TableLike,
    y: LabelsLike = None,
    *,
    reference: str | None = None,
    extras: Extras = None,
) -> Contrast:
    """Compare fits of one model to one table, such as MAP and Laplace, with a reference.

    Args:
        fits: posteriors or fitted estimators, by name.
        X: the rows whose predictions are compared.
        y: labels of `X` that the fits have not seen. Without them, each training label is held out.
        reference: the name of the fit to trust; by default the first that a sampler made.

    Returns:
        A row for each fit. `shift` is the largest distance of a parameter's mean from that of the
        reference, in its standard deviations, and `site` names that parameter. `spread` is the
        median ratio of standard deviations. An approximation has a `pareto_k`, which is under 0.7
        if its tails cover the posterior. `class_change` is the share of rows that get another
        class, and `probability_change` the mean probability that moves. Then come the held-out
        `log_loss` and the fit's `seconds`.
    """
    posteriors, reference = read_fits(fits, reference)
    trusted, draws = posteriors[reference], aligned_draws(posteriors, reference)
    if trusted._result.shape[1] < 2:
        raise ValueError(
            f"The reference, {reference!r}, is a point estimate. Choose one with draws."
        )
    rows = trusted._read(X, y, extras)
    if y is not None and not (rows.y >= 0).any():
        raise ValueError("y has no labelled row. Leave it out to score the training labels.")
    predicted = {name: fit._average(rows) for name, fit in posteriors.items()}
    records = {}
    for name, fit in posteriors.items():
        site, entry, shift, spread = _shift_and_spread(draws[name], draws[reference])
        records[name] = {
            "shift": shift,
            "site": entry_name(trusted._program, trusted._sample, site, entry) if shift else "",
            "spread": spread,
            "pareto_k": pareto_k(fit._result.log_ratios),
            **_changes(predicted[name], predicted[reference], rows),
            "log_loss": held_out_log_loss(fit) if y is None else _log_loss(predicted[name], rows),
            "seconds": np.nan if fit._result.seconds is None else fit._result.seconds,
        }
    table = Contrast(pd.DataFrame.from_dict(records, "index").rename_axis("fit"))
    table.verdict = _verdict(table, posteriors, reference)
    return table


def read_fits(fits: Mapping[str, Any], reference: str | None) -> tuple[dict[str, Posterior], str]:
    """Check that the fits are of one model, and choose the reference if none is named."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("Give the fits by name, as in {'map': a, 'nuts': b}.")
    found = {name: getattr(fit, "posterior_", fit) for name, fit in fits.items()}
    for name, fit in found.items():
        if not isinstance(fit, Posterior):
            raise ValueError(
                f"{name!r} is no posterior of one model. From 'auto', take one of its members."
            )
    if reference is None:
        reference = max(
            found, key=lambda n: (bool(found[n].sample_stats), found[n]._result.shape[1] > 1)
        )
    if reference not in found:
        raise ValueError(f"reference must be one of {list(found)}, not {reference!r}.")
    for name, fit in found.items():
        own, other = (
            (each._site_shapes(), each.classes.tolist()) for each in (fit, found[reference])
        )
        if own != other:
            raise ValueError(
                f"{name!r} and {reference!r} have other sites or classes, so they are not fits of "
                "one model. Use ssl_ppl.compare for different models."
            )
    return found, reference


def aligned_draws(fits: Mapping[str, Posterior], reference: str) -> dict[str, dict[str, HostArray]]:
    """Give each fit's draws `[draw, ...]`, with components numbered as the reference has them."""
    draws = {name: fit._flat_draws() for name, fit in fits.items()}
    if (relabelling := fits[reference]._relabelling) is None:
        return draws
    centre = {site: x.mean(0) for site, x in relabelling.aligned(draws[reference]).items()}
    return {name: relabelling.aligned(own, centre) for name, own in draws.items()}


def shifts(own: HostArray, reference: HostArray) -> Floats:
    """Measure how far each entry's mean is from that of the reference, in its deviations."""
    varies = np.ptp(reference, axis=0) > 0
    return np.abs(own.mean(0) - reference.mean(0)) / np.where(varies, reference.std(0), np.inf)


def pareto_k(log_ratios: HostArray | None) -> float:
    """Fit a generalised Pareto distribution to the largest importance ratios, for its shape."""
    if log_ratios is None or log_ratios.size < 50:
        return np.nan
    ordered = np.sort(np.nan_to_num(log_ratios.ravel(), nan=-np.inf))
    count = int(min(len(ordered) / 5, 3 * len(ordered) ** 0.5))
    threshold, *tail = np.exp(ordered[-count - 1 :] - ordered[-1])
    if threshold > 0.99:  # The ratios hardly vary, so the approximation is all but exact.
        return 0.0
    excess = np.array(tail) - threshold + 1e-300
    shape = stats.genpareto.fit(excess / np.median(excess), 0.5, floc=0)[0]
    return float((count * shape + 5) / (count + 10))  # A weak prior at one half steadies it.


def _shift_and_spread(
    own: Mapping[str, HostArray], reference: Mapping[str, HostArray]
) -> tuple[str, int, float, float]:
    moved = {site: shifts(own[site], x).ravel() for site, x in reference.items() if x[0].size}
    site = max(moved, key=lambda name: moved[name].max())
    spreads = np.hstack(
        [
            [own[n].std(0).ravel(), np.ptp(x, axis=0).ravel(), x.std(0).ravel()]
            for n, x in reference.items()
        ]
    )
    own_spread, _, trusted = spreads[:, spreads[1] > 0]
    return (
        site,
        int(moved[site].argmax()),
        moved[site].max(),
        float(np.median(own_spread / trusted)),
    )


def _changes(
    own: tuple[Floats, Floats], reference: tuple[Floats, Floats], rows: Dataset
) -> dict[str, float]:
    """A real target has no class, and its probabilities are those of the reference's deciles."""
    p, q, changed = own[0], reference[0], np.nan
    if rows.target is None:
        changed = float(np.mean(p.argmax(1) != q.argmax(1)))
    else:
        edges = _normal(reference).ppf(np.linspace(0, 1, 11)[:, None])
        p, q = (np.diff(_normal(each).cdf(edges), axis=0).T for each in (own, reference))
    return {"class_change": changed, "probability_change": float(np.abs(p - q).sum(1).mean() / 2)}


def _log_loss(predicted: tuple[Floats, Floats], rows: Dataset) -> float:
    if rows.target is not None:
        return -float(_normal(predicted).logpdf(rows.target)[rows.y >= 0].mean())
    own = predicted[0][np.arange(len(rows)), rows.y][rows.y >= 0]
    return -float(np.log(np.maximum(own, 1e-300)).mean())


def _normal(predicted: tuple[Floats, Floats]) -> Any:
    moments, noise = predicted
    return stats.norm(moments[:, 0], np.sqrt(moments[:, 1] + noise))


def _verdict(table: pd.DataFrame, fits: Mapping[str, Posterior], reference: str) -> str:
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
