"""Plots of fits and comparisons. Each draws on `ax`, or on new axes, and returns them."""

from typing import Any

import numpy as np

from ssl_ppl.core.geometry.pca import principal_axes
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.rows.wild_cells import without_wild_cells

try:
    import matplotlib.pyplot as plt
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError("Plots need Matplotlib: install ssl_ppl with its [plot] extra.") from error


def comparison(table: Any, ax: Any = None) -> Any:
    """The held-out log loss of each row of `ssl_ppl.compare`, with its standard error."""
    ax = _axes(ax, (7, 1.2 + 0.4 * len(table)))
    places = np.arange(len(table))
    ax.errorbar(table["log_loss"], places, xerr=table["log_loss_se"], fmt="o", capsize=3)
    ax.set_yticks(places, [_text(f"{model} ({method})") for model, method in table.index])
    for place in places[table["failure"].notna()] if "failure" in table else ():
        ax.text(0.01, place, "failed", va="center", transform=ax.get_yaxis_transform())
    ax.set(xlabel="held-out log loss (lower is better)", ylim=(len(table) - 0.5, -0.5))
    return ax


def learning_curve(curve: Any, score: str = "error", ax: Any = None) -> Any:
    """The means of `ssl_ppl.learning_curve`, in a band of one standard error."""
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


def decision_regions(fitted: Any, X: Any, y: Any = None, ax: Any = None) -> Any:
    """Each class's region, paler where the fit is unsure, under the rows and their labels.

    With more than two columns, this is the plane of the two main directions of the standardised
    rows, and the rows are projected on it.
    """
    fitted = getattr(fitted, "posterior_", fitted)
    rows, _ = without_wild_cells(fitted._read(X, y)[:])
    if rows.is_sparse or rows.num_features < 2:
        raise ValueError("Decision regions need dense rows with two or more columns.")
    points, to_rows, names = _plane(rows)
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 150).T), -1).reshape(-1, 2)
    p = fitted.predict_proba(to_rows(grid))

    count = len(fitted.classes)
    palette = plt.get_cmap("tab10") if count <= 10 else plt.get_cmap("turbo", count)
    shades = palette(p.argmax(1))
    shades[:, 3] = 0.5 * (p.max(1) - 1 / count).clip(0) / (1 - 1 / count)
    ax = _axes(ax)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(shades.reshape(150, 150, 4), extent=extent, origin="lower", aspect="auto")
    ax.scatter(*points[rows.y < 0][:: 1 + len(rows) // 5000].T, s=4, c="0.35", linewidths=0)
    style = {"s": 60, "edgecolors": "black"}
    marks = [ax.scatter(*points[rows.y == k].T, color=palette(k), **style) for k in range(count)]
    ax.legend(
        marks, [_text(name) for name in fitted.classes], ncols=1 + count // 8, fontsize="small"
    )
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    return ax


def calibration(
    fitted: Any, X: Any, y: Any, bins: int = 10, label: str = "", ax: Any = None
) -> Any:
    """Accuracy against stated confidence, on labelled rows that the fit has not seen."""
    fitted = getattr(fitted, "posterior_", fitted)
    rows = fitted._read(X, y)
    rows = rows[np.flatnonzero(rows.y >= 0)]
    if not len(rows):
        raise ValueError("y has no labelled row to check the probabilities against.")
    p, _ = fitted._average(rows)
    confidence, correct = p.max(1), p.argmax(1) == rows.y
    groups = np.array_split(np.argsort(confidence), min(bins, len(rows)))
    stated, observed = (
        np.array([x[group].mean() for group in groups]) for x in (confidence, correct)
    )
    ax = _axes(ax)
    error = np.abs(stated - observed).mean()
    ax.axline((1, 1), slope=1, color="0.6", linestyle=":")
    ax.plot(stated, observed, "o-", label=f"{label} (calibration error {error:.3f})".strip())
    ax.set(xlabel="stated confidence", ylabel="observed accuracy")
    ax.legend()
    return ax


def _plane(rows: Dataset) -> tuple[Any, Any, Any]:
    """The rows' places in a plane, the map from that plane back to rows, and its axes' names."""
    if rows.num_features == 2:
        return rows.X.astype(float), lambda grid: grid, rows.columns or ("column 0", "column 1")
    mean, scale = rows.summary
    Z = np.nan_to_num((rows.X - mean) / scale)
    axes = principal_axes(Z, rows.weight, 2)[0]
    return Z @ axes, lambda grid: mean + scale * (grid @ axes.T), ("direction 1", "direction 2")


def _axes(ax: Any, size: tuple[float, float] = (6, 4.5)) -> Any:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _text(value: Any) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return str(value).replace("$", r"\$")
