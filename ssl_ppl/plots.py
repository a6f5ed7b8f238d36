"""Plots of fits and comparisons. Those with an `ax` draw on it, or on new axes, and return them."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import gaussian_kde

from ssl_ppl.advice.contrast import read_fits
from ssl_ppl.advice.contrast.measures import aligned_draws, shifts
from ssl_ppl.auto.dispatch import Fitted
from ssl_ppl.core.arrays import Floats, LabelsLike, TableLike
from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.wild_cells import without_wild_cells
from ssl_ppl.fitting.axes import entry_name
from ssl_ppl.fitting.posterior import Posterior

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError("Plots need Matplotlib: install ssl_ppl with its [plot] extra.") from error

if TYPE_CHECKING:
    import pandas as pd

    from ssl_ppl.app.estimator import SemiSupervisedClassifier


def comparison(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """Plot the held-out log loss of each row of `ssl_ppl.compare`, with its standard error."""
    ax = _axes(ax, (7, 1.2 + 0.4 * len(table)))
    places = np.arange(len(table))
    ax.errorbar(table["log_loss"], places, xerr=table["log_loss_se"], fmt="o", capsize=3)
    ax.set_yticks(places, [_text(f"{model} ({method})") for model, method in table.index])
    for place in places[table["failure"].notna()] if "failure" in table else ():
        ax.text(0.01, place, "failed", va="center", transform=ax.get_yaxis_transform())
    ax.set(xlabel="held-out log loss (lower is better)", ylim=(len(table) - 0.5, -0.5))
    return ax


def learning_curve(curve: "pd.DataFrame", score: str = "error", ax: Axes | None = None) -> Axes:
    """Plot the means of `ssl_ppl.learning_curve`, in a band of one standard error."""
    ax = _axes(ax)
    for name, rows in curve.groupby("fit", sort=False):
        line = rows.groupby("num_labels")[score].agg(["mean", "sem"])
        (drawn,) = ax.plot(line["mean"], "--" if name == "all labels" else "o-", label=name)
        band = line["mean"] - line["sem"], line["mean"] + line["sem"]
        ax.fill_between(line.index, *band, color=drawn.get_color(), alpha=0.2, linewidth=0)
    ax.set(xscale="log", xlabel="labels", ylabel=f"test {score.replace('_', ' ')}", ylim=(0, None))
    ax.set_xticks(line.index, line.index)
    ax.set_xticks([], minor=True)
    if score == "error":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def posteriors(
    fits: Mapping[str, "Posterior | SemiSupervisedClassifier"],
    sites: Sequence[str] | str | None = None,
    *,
    reference: str | None = None,
    entries: int = 4,
) -> Figure:
    """Overlay fits of one model, in a row of panels for each site. A point estimate is a line.

    A row shows the site's `entries` on which the fits differ most from the `reference`. Swapped
    components are renumbered first, as in `ssl_ppl.contrast`. By default, it shows 8 sites at most.
    """
    found, reference = read_fits(fits, reference)
    draws, trusted = aligned_draws(found, reference), found[reference]
    known = list(draws[reference])
    sites = known[:8] if sites is None else [sites] if isinstance(sites, str) else sites
    if not sites or set(sites) - set(known):
        raise ValueError(f"sites must be among {known}, not {list(sites)}.")
    width = min(entries, max(draws[reference][site][0].size for site in sites))
    size = max(2.9 * width, 4), 0.5 + 1.9 * len(sites)
    figure, grid = plt.subplots(
        len(sites), width, figsize=size, layout="constrained", squeeze=False
    )
    for site, panels in zip(sites, grid, strict=True):
        each = [own[site].reshape(len(own[site]), -1) for own in draws.values()]
        moved = np.max([shifts(own, each[list(draws).index(reference)]) for own in each], 0)
        shown = np.sort(np.argsort(-moved, kind="stable")[:width])
        for ax, entry in zip(panels, shown, strict=False):
            lines = [_marginal(ax, own[:, entry], f"C{i}") for i, own in enumerate(each)]
            title = entry_name(trusted._program, trusted._sample, site, entry)
            ax.set(yticks=[], ylim=(0, None))
            ax.set_title(_text(textwrap.fill(title, 34)), fontsize="medium")
            ax.locator_params("x", nbins=4)
        for ax in panels[len(shown) :]:
            ax.set_axis_off()
    figure.legend(lines, [*map(_text, draws)], loc="outside upper center", ncols=len(draws))
    return figure


def decision_regions(
    fitted: "Fitted | SemiSupervisedClassifier",
    X: TableLike,
    y: LabelsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each class's region, paler where the fit is unsure, under the rows and their labels.

    With more than two columns, this is the plane of the two main directions of the standardised
    rows, and the rows are projected on it.
    """
    predictor: Fitted = getattr(fitted, "posterior_", fitted)
    rows, _ = without_wild_cells(predictor._read(X, y)[:])
    if rows.is_sparse or rows.num_features < 2:
        raise ValueError("Decision regions need dense rows with two or more columns.")
    points, to_rows, names = _plane(rows)
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 150).T), -1).reshape(-1, 2)
    p = predictor.predict_proba(to_rows(grid))

    count = len(predictor.classes)
    palette = plt.get_cmap("tab10") if count <= 10 else plt.get_cmap("turbo", count)
    shades = palette(p.argmax(1))
    shades[:, 3] = 0.5 * (p.max(1) - 1 / count).clip(0) / (1 - 1 / count)
    ax = _axes(ax)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(shades.reshape(150, 150, 4), extent=extent, origin="lower", aspect="auto")
    pool = points[rows.y < 0][:: 1 + len(rows) // 5000]
    ax.scatter(pool[:, 0], pool[:, 1], s=4, c="0.35", linewidths=0)
    dots = partial(ax.scatter, s=60, edgecolors="black")
    marks = [dots(*points[rows.y == k].T, color=palette(k)) for k in range(count)]
    ax.legend(marks, [*map(_text, predictor.classes)], ncols=1 + count // 8, fontsize="small")
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    return ax


def calibration(
    fitted: "Fitted | SemiSupervisedClassifier",
    X: TableLike,
    y: LabelsLike,
    bins: int = 10,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Plot accuracy against stated confidence, on labelled rows that the fit has not seen."""
    predictor: Fitted = getattr(fitted, "posterior_", fitted)
    rows = predictor._read(X, y)
    rows = rows.labelled
    if not len(rows):
        raise ValueError("y has no labelled row to check the probabilities against.")
    p, _ = predictor._average(rows)
    confidence, correct = p.max(1), p.argmax(1) == rows.y
    groups = np.array_split(np.argsort(confidence), min(bins, len(rows)))
    stated, observed = np.array([(confidence[g].mean(), correct[g].mean()) for g in groups]).T
    ax = _axes(ax)
    error = np.abs(stated - observed).mean()
    ax.axline((1, 1), slope=1, color="0.6", linestyle=":")
    ax.plot(stated, observed, "o-", label=f"{label} (calibration error {error:.3f})".strip())
    ax.set(xlabel="stated confidence", ylabel="observed accuracy")
    ax.legend()
    return ax


def _marginal(ax: Axes, draws: Floats, colour: str) -> Line2D:
    if np.ptp(draws) == 0:
        return ax.axvline(draws[0], color=colour, linestyle="--")
    grid = np.linspace(np.quantile(draws, 0.001), np.quantile(draws, 0.999), 200)
    density = gaussian_kde(draws)(grid)
    ax.fill_between(grid, density, color=colour, alpha=0.15, linewidth=0)
    return ax.plot(grid, density, color=colour)[0]


def _plane(rows: Dataset) -> tuple[Floats, Callable[[Floats], Floats], Sequence[str]]:
    """Return the rows' places in a plane, the map from it back to rows, and its axes' names."""
    if rows.num_features == 2:
        return rows.X.astype(float), lambda grid: grid, rows.columns or ("column 0", "column 1")
    mean, scale = rows.summary
    Z = np.nan_to_num((rows.X - mean) / scale)
    axes = principal_axes(Z, rows.weight, 2, rows.seed)[0]
    return Z @ axes, lambda grid: mean + scale * (grid @ axes.T), ("direction 1", "direction 2")


def _axes(ax: Axes | None, size: tuple[float, float] = (6, 4.5)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _text(value: object) -> str:
    """Escape dollar signs, between which Matplotlib would read text as mathematics."""
    return str(value).replace("$", r"\$")
