"""A declared model of the inputs, `p(x | mu)`, once it is fitted to the pool."""

import pickle
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import jax
from jax import Array, lax

from ssl_ppl.core.model import PreparedModel
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, unconstrained
from ssl_ppl.core.rows.data import Data, ModelLike
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.snapshot import pickle_if_self_contained
from ssl_ppl.inference.problem import ConvergenceWarning
from ssl_ppl.inference.run import infer
from ssl_ppl.storage.forms import saved

T = TypeVar("T")


def cached_for_model(
    model: ModelLike, dataset: Dataset, key: Hashable, study: Callable[[ModelLike, Dataset], T]
) -> T:
    """As `Dataset.studied`, unless `model` holds a user's code, which may read changed globals."""
    if (snapshot := pickle_if_self_contained(model)) is None:
        return study(model, dataset.pool)
    key = key, snapshot, jax.config.jax_enable_x64  # type: ignore[attr-defined]
    return dataset.cached_for_pool(key, lambda pool: study(pickle.loads(snapshot), pool))


@saved("state.inputs")
@dataclass(frozen=True, eq=False)
class FittedInputs:
    prepared: PreparedModel
    draws: Values  #: {site: [draw, ...]}
    free: Values  #: the same, in unconstrained coordinates

    @classmethod
    def of(cls, model: ModelLike, dataset: Dataset, method: str, count: int = 1) -> "FittedInputs":
        """Fit `model` to the rows without their labels, and keep up to `count` draws."""
        study = partial(cls._fit, method=method, count=count)
        return cached_for_model(model, dataset, ("inputs", method, count), study)

    @classmethod
    def _fit(cls, model: ModelLike, pool: Dataset, method: str, count: int) -> "FittedInputs":
        options: dict[str, Any] = {"num_samples": count} if method in ("laplace", "svi") else {}
        if method == "nuts":
            options["num_chains"] = 1  # Two chains could number the components differently.
        _, result, prepared, _, _, program = infer(model, pool, method, **options)
        if program.is_diagnostic:
            raise ValueError("A model of the inputs must end in observe_mixture or observe_inputs.")
        if result.concerns:
            message = f"In the model of the inputs: {' '.join(result.concerns)}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        draws = result.thinned(count).flat(program)
        fitted = cls(replace(prepared), draws, {})
        return replace(fitted, free=fitted.evaluate(_unconstrained, pool[:1], draws))

    def evaluate(self, function: Any, dataset: Dataset, *arguments: Any) -> Any:
        """Call a jitted `function(program, data, *arguments)` on these rows."""
        with full_precision():
            data = self.prepared.pack(self.prepared.encode(dataset.without_labels()), tiled=True)
            data = replace(data, own_centres=False)
            return jax.device_get(function(Program.of(self.prepared.model, data), data, *arguments))


@partial(jit, static_argnums=0)
def _unconstrained(program: Program, data: Data, draws: Values) -> dict[str, Array]:
    return lax.map(lambda values: unconstrained(program.model, data, values), draws)
