"""A declared model of the inputs, `p(x | mu)`, once it is fitted to the pool."""

import pickle
import pkgutil
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax

from ssl_ppl.core.compiling import jit
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import Encoder, ModelLike
from ssl_ppl.core.numerics import full_precision
from ssl_ppl.core.program import Program
from ssl_ppl.core.snapshot import pickle_if_self_contained
from ssl_ppl.core.tracing import Values, unconstrained

T = TypeVar("T")


def studied_with(
    model: ModelLike, dataset: Dataset, key: Hashable, study: Callable[[ModelLike, Dataset], T]
) -> T:
    """As `Dataset.studied`, unless `model` holds a user's code, which may read changed globals."""
    if (snapshot := pickle_if_self_contained(model)) is None:
        return study(model, dataset.pool)
    key = key, snapshot, jax.config.jax_enable_x64  # type: ignore[attr-defined]
    return dataset.studied(key, lambda pool: study(pickle.loads(snapshot), pool))


@dataclass(frozen=True, eq=False)
class FittedInputs:
    encoder: Encoder
    draws: Values  #: {site: [draw, ...]}
    free: Values  #: the same, in unconstrained coordinates

    @classmethod
    def of(cls, model: ModelLike, dataset: Dataset, method: str, count: int = 1) -> "FittedInputs":
        """Fit `model` to the rows without their labels, and keep up to `count` draws."""
        study = partial(cls._fit, method=method, count=count)
        return studied_with(model, dataset, ("inputs", method, count), study)

    @classmethod
    def _fit(cls, model: ModelLike, pool: Dataset, method: str, count: int) -> "FittedInputs":
        # A model names no back end. The front does the fitting, and is looked up when needed so
        # that a call from stock NumPyro works too.
        fit_inputs = pkgutil.resolve_name("ssl_ppl.fitting:fit_inputs")
        encoder, draws = fit_inputs(model, pool, method, count)
        fitted = cls(encoder, draws, {})
        return replace(fitted, free=fitted.evaluate(_unconstrained, pool[:1], draws))

    def evaluate(self, function: Any, dataset: Dataset, *arguments: Any) -> Any:
        """Call a jitted `function(program, data, *arguments)` on these rows."""
        with full_precision():
            data = self.encoder.pack(self.encoder.encode(dataset.without_labels()), np.float64)
            data = replace(data, careful=False)
            return jax.device_get(function(Program.of(self.encoder.model, data), data, *arguments))


@partial(jit, static_argnums=0)
def _unconstrained(program: Program, data: Data, draws: Values) -> dict[str, Array]:
    return lax.map(lambda values: unconstrained(program.model, data, values), draws)
