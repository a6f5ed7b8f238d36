"""The benchmark data, as rows, classes and the labelled rows of each split."""

import numpy as np
from common import keep_labels, read_sparse
from scipy import sparse


def chapelle(folder, name, num_labels):
    """The set, and the labels of its 12 official splits."""
    archive = np.load(folder / "chapelle" / f"{name.lower()}.npz")
    X, truth = archive["X"] if "X" in archive else read_sparse(archive), archive["y"]
    rows = np.arange(len(truth))
    return (
        X,
        truth,
        [np.where(np.isin(rows, s), truth, -1) for s in archive[f"labeled_{num_labels}"]],
    )


def random_splits(truth, per_class, count):
    return [keep_labels(truth, per_class, seed) for seed in range(count)]


def multi_view(folder, name):
    """The views side by side, the classes, and the columns of each view."""
    archive = np.load(folder / f"{name}.npz")
    if name == "webkb_course":
        views = [read_sparse(archive, prefix) for prefix in ("page_", "link_")]
        X = sparse.hstack(views, format="csr")
    else:
        keys = ["X", "X_links"] if name == "cora" else ["fou", "fac", "kar", "pix", "zer", "mor"]
        views = [archive[key] for key in keys]
        X = np.hstack(views)
    ends = np.cumsum([view.shape[1] for view in views])
    return (
        X,
        archive["y"],
        [slice(end - v.shape[1], end) for v, end in zip(views, ends, strict=True)],
    )


def curved_classes(num_rows, num_columns, num_classes, noise=1.0, seed=0):
    """Each class is two noisy arcs in its own random planes."""
    rng = np.random.default_rng(seed)
    arc = rng.integers(2 * num_classes, size=num_rows)
    centres, first, second = rng.normal(size=(3, 2 * num_classes, num_columns))
    angle = rng.uniform(0, np.pi, (num_rows, 1))
    X = 0.7 * centres[arc] + np.cos(angle) * first[arc] + np.sin(angle) * second[arc]
    return (X + noise * rng.normal(size=X.shape)).astype(np.float32), arc % num_classes
