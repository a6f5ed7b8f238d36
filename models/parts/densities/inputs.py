"""Fit any model of the inputs, `p(x | mu)`, to the pool, so that a prior can be built on it."""

import pickle
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
from jax import Array, lax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.model import PreparedModel
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import unconstrained
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.core.runtime.snapshot import pickle_if_self_contained
from ssl_ppl.inference.problem import ConvergenceWarning
from ssl_ppl.inference.run import infer
from ssl_ppl.models.parts import Data, Dataset, ModelLike, Values, saved
from ssl_ppl.models.parts.densities.principal_mixture import PrincipalMixture


def studied_with[T](
    model: ModelLike, dataset: Dataset, key: Hashable, study: Callable[[ModelLike, Dataset], T]
) -> T:
    """Cache `study` as `Dataset.studied` does, unless the model is a user's code and may change."""
    if isinstance(model, PrincipalMixture):
        model = model.sized_for(dataset)
    if (snapshot := pickle_if_self_contained(model)) is None:
        return study(model, dataset.pool)
    key = key, snapshot, jax.enable_x64.value
    return dataset.studied(key, lambda pool: study(pickle.loads(snapshot), pool))


@saved("state.inputs")
@dataclass(frozen=True, eq=False)
class FittedInputs:
    """A model of the inputs, with one or more draws of its parameters given the pool."""

    prepared: PreparedModel
    draws: Values  #: {site: [draw, ...]}
    free: Values  #: the same, in unconstrained coordinates

    @classmethod
    def of(cls, model: ModelLike, dataset: Dataset, method: str, count: int = 1) -> FittedInputs:
        """Fit `model` to the rows without their labels, and keep up to `count` draws."""
        study = partial(cls._fit, method=method, count=count)
        return studied_with(model, dataset, ("inputs", method, count), study)

    @classmethod
    def _fit(cls, model: ModelLike, pool: Dataset, method: str, count: int) -> FittedInputs:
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
        with full_precision():
            free = _unconstrained(*fitted._traced(pool[:1]), draws)
        return replace(fitted, free=jax.device_get(free))

    @property
    def central(self) -> FittedInputs:
        """The same model with one draw, the mean of them all."""
        draws, free = jax.tree.map(lambda x: x.mean(0, keepdims=True), (self.draws, self.free))
        return replace(self, draws=draws, free=free)

    def features(
        self, function: Callable[..., Array], dataset: Dataset, *arguments: object
    ) -> Floats:
        """Call a compiled `function(program, data, *arguments)` that gives `[row, feature]`."""
        with full_precision():
            return dataset.unpadded(function(*self._traced(dataset), *arguments))

    def responsibilities(self, dataset: Dataset) -> Floats:
        """Give a mixture's `P(k | x)` as `[row, component]`, with the draws side by side."""
        return self.features(_responsibilities, dataset, self.draws)

    def _traced(self, dataset: Dataset) -> tuple[Program, Data]:
        encoded = self.prepared.encode(dataset.without_labels())
        data = replace(self.prepared.pack(encoded, tiled=True), own_centres=False)
        return self.prepared.trace(encoded), data


@partial(jax.jit, static_argnums=0)
def _unconstrained(program: Program, data: Data, draws: Values) -> dict[str, Array]:
    return lax.map(lambda values: unconstrained(program.model, data, values), draws)


@partial(jax.jit, static_argnums=0)
def _responsibilities(program: Program, data: Data, draws: Values) -> Array:
    log_r = at_each_draw(program, "class_log_probs", draws, data)
    return lax.exp(log_r).reshape(-1, data.num_rows).T
