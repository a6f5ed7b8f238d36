"""The user's own code is not saved. It is passed again at load, and must behave as it did."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ssl_ppl.core.dataset import Dataset
from ssl_ppl.ensemble import Ensemble
from ssl_ppl.files import PathLike
from ssl_ppl.posterior import Posterior
from ssl_ppl.storage.codec import Writer


def by_name(needs: list[str], given: Any, path: PathLike) -> dict[str, Any]:
    """What the file needs, from `load`'s argument."""
    if not isinstance(given, Mapping):
        if given is not None and not needs:
            raise ValueError(f"The fit in {path} uses no code of your own. Pass no model with it.")
        given = {needs[0]: given} if given is not None and len(needs) == 1 else {}
    if missing := [name for name in needs if name not in given]:
        pairs = ", ".join(f"{name!r}: ..." for name in needs)
        raise ValueError(
            f"The fit in {path} uses code of your own, which is not saved: {', '.join(missing)}. "
            f"Pass it again, as model={needs[0] if len(needs) == 1 else '{' + pairs + '}'}."
        )
    return {name: given[name] for name in needs}


def behaviours(fitted: Any) -> list[list[Any]]:
    """Each posterior that runs the user's code, with a record of what that code does now."""
    fitted = getattr(fitted, "posterior_", fitted)
    posteriors = fitted.members.values() if isinstance(fitted, Ensemble) else [fitted]
    return [
        [posterior, {"sites": _sites(posterior), "outputs": _outputs(posterior)}]
        for posterior in posteriors
        if _has_own_code(posterior.model)
    ]


def require_same(posterior: Posterior, saved: Mapping[str, Any]) -> None:
    if (sites := _sites(posterior)) != saved["sites"]:
        raise ValueError(f"it was saved with the sites {saved['sites']}, and now has {sites}.")
    for now, then in zip(_outputs(posterior), saved["outputs"], strict=True):
        if now.shape != then.shape or not np.allclose(now, then, 1e-3, 1e-4, equal_nan=True):
            raise ValueError(
                "it no longer predicts as it did when saved. Pass the code as it was, or fit again."
            )


def _has_own_code(model: Any) -> bool:
    writer = Writer()
    writer.node(model, is_setting=True)
    return bool(writer.needs)


def _sites(posterior: Posterior) -> dict[str, tuple[int, ...]]:
    return {name: site.shape for name, site in posterior._program.sites.items()}


def _outputs(posterior: Posterior) -> list[Any]:
    """Probabilities of some training rows, which are kept encoded; and one row's encoding."""
    rows = posterior._sample[:: 1 + len(posterior._sample) // 64]
    p, _ = posterior._predict_encoded(rows, posterior._flat_draws())
    encoded = posterior._encoder.bound.encode(_row_of_ones(posterior._schema)).X
    return [p, encoded.toarray() if sparse.issparse(encoded) else np.asarray(encoded)]


def _row_of_ones(schema: Dataset) -> Dataset:
    """One is a valid count, flag, category, length and link."""

    def ones(like: Any) -> Any:
        row = np.ones((1, *like.shape[1:]), like.dtype)
        return sparse.csr_array(row) if sparse.issparse(like) else row

    extras = {name: ones(extra) for name, extra in schema.extras.items()}
    unlabelled = np.full(1, -1, np.int32)
    target = None if schema.target is None else np.full(1, np.nan)
    labels: dict[str, Any] = {"y": unlabelled, "soft": None, "target": target}
    return replace(schema, X=ones(schema.X), weight=np.ones(1), extras=extras, **labels)
