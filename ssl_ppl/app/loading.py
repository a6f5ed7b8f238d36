"""`load` opens a saved fit. Importing this module declares every class that a file may hold."""

from collections.abc import Mapping

import ssl_ppl.tables.columns.encoding  # noqa: F401
from ssl_ppl.app.estimator import SemiSupervisedClassifier, SemiSupervisedRegressor
from ssl_ppl.auto.ensemble import Ensemble
from ssl_ppl.fitting.posterior import Posterior
from ssl_ppl.storage.files import PathLike
from ssl_ppl.storage.saving import restore


def load(
    path: PathLike, model: Mapping[str, object] | object = None
) -> Posterior | Ensemble | SemiSupervisedClassifier | SemiSupervisedRegressor:
    """Open the fit that was saved at `path`. Nothing in the file is run or imported.

    Args:
        model: if the fit used code of your own, that code again: the one function, or a mapping
            of several by name.
    """
    return restore(path, model)
