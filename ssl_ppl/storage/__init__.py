"""Save a fit, and load it in another process or a later release. See docs/saving.md."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ssl_ppl.ensemble import Ensemble
from ssl_ppl.estimator import SemiSupervisedClassifier, SemiSupervisedRegressor
from ssl_ppl.files import PathLike
from ssl_ppl.posterior import Posterior
from ssl_ppl.regression import RegressionPosterior
from ssl_ppl.storage import archive, own_code
from ssl_ppl.storage.codec import Reader, Writer

__all__ = ["load", "save"]


def save(fitted: Any, path: PathLike) -> None:
    """Write a `Posterior`, an `Ensemble` or a fitted estimator, atomically.

    The file holds a bounded sample of the training rows, and none of your own code.
    """
    if type(fitted) in (SemiSupervisedClassifier, SemiSupervisedRegressor):
        check_is_fitted(fitted)
    elif type(fitted) not in (Posterior, RegressionPosterior, Ensemble):
        raise TypeError(
            "Only a Posterior, an Ensemble or one of ssl_ppl's estimators can be saved, "
            f"not a {type(fitted).__name__}."
        )
    writer = Writer()
    roots = {"fit": writer.node(fitted), "behaviour": writer.node(own_code.behaviours(fitted))}
    archive.write(path, {"needs": writer.needs, **roots, "objects": writer.objects}, writer.arrays)


def load(path: PathLike, model: Any = None) -> Any:
    """The fit that was saved at `path`. Nothing in the file is run or imported.

    Args:
        model: if the fit used code of your own, that code again: the one function, or a mapping
            of several by name.
    """
    manifest, arrays = archive.read(path)
    own = own_code.by_name(manifest["needs"], model, path)
    try:
        reader = Reader(manifest["objects"], arrays, own)
        fitted = reader.value(manifest["fit"])
        for posterior, saved in reader.value(manifest["behaviour"]):
            own_code.require_same(posterior, saved)
    except Exception as error:  # The user's own code may raise anything.
        cause = f"does not match the code passed for {', '.join(own)}" if own else "is unreadable"
        detail = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"The fit in {path} {cause}: {detail}") from error
    return fitted
