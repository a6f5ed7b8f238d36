"""`check` tells an author in words what is wrong with a program."""

from typing import Any

from ssl_ppl.core.arrays import LabelsLike, TableLike
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.fitting.single import ModelChoice, label_reader, require_classes, resolve
from ssl_ppl.inference.diagnosis import numerical_faults, report
from ssl_ppl.inference.run import pose
from ssl_ppl.tables.datasets import read_dataset


def check(model: ModelChoice, X: TableLike, y: LabelsLike, **data_options: Any) -> None:
    """Try a program without fitting it, and raise the ValueError that `fit` would.

    It finds wrong shapes, a missing observation site, discrete latent sites, densities and
    gradients that are not finite, and predictions that depend on the other rows of the batch.
    `data_options` are those of `fit` that describe the data, such as `extras` and `task`.
    """
    dataset = read_dataset(X, y, more_labels=label_reader(model), **data_options)
    require_classes(dataset)
    _, problem, _ = pose(resolve(model), dataset)
    with full_precision():
        if faults := numerical_faults(problem):
            raise report(faults)
