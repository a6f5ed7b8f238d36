"""Run a model of the inputs inside a classifier's program: plug-in, averaged or joint.

A model keeps an `InputDensity` from `prepare`, passes on its `state` and its `start`, and calls
`run_inputs` in its program. `InputFeatureModel` does all that for a Gaussian process on features.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float
from numpyro import handlers

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.observations import MixtureObservation
from ssl_ppl.core.contract.sites import SITE, add_row_terms
from ssl_ppl.core.programs.tracing import Run, run_free, unconstrained
from ssl_ppl.core.rows.moments import ColumnSummary
from ssl_ppl.core.rows.tiles import DenseRows
from ssl_ppl.models.parts import Data, Dataset, ModelLike, Values, saved
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.recording import Recorder

#: "plugin" fixes the input model's parameters `mu` at their mode. "averaged" gives them a Gaussian
#: prior that matches their posterior given the inputs (Seeger 2002, eq. 20). "joint" infers them
#: together with the classifier (eq. 13).
type Inputs = Literal["plugin", "averaged", "joint"]

#: The extra that holds the rows as the input model reads them, where the program has others.
CODED = "coded inputs"
_DRAWS, _RANK = 500, 64


@saved("state.input-density")
@dataclass(frozen=True, eq=False)
class InputDensity:
    """A model of the inputs that has been fitted to the pool, ready to be run in a program."""

    fitted: FittedInputs
    state: Values  #: what `run_inputs` needs

    @classmethod
    def of(
        cls, model: ModelLike, dataset: Dataset, inputs: Inputs, method: str | None = None
    ) -> InputDensity:
        """Fit `model` by `method`: by default Laplace if it is averaged, and else EM or MAP."""
        is_averaged = inputs == "averaged"
        method = method or ("laplace" if is_averaged else "auto")
        fitted = FittedInputs.of(model, dataset, method, _DRAWS if is_averaged else 1)
        state = {
            "inputs": fitted.prepared.program_state,
            "summary": fitted.prepared.summary,
            "centre": {name: x.mean(0) for name, x in fitted.free.items()},
            "axes": _main_variations(fitted.free) if is_averaged else {},
        }
        return cls(fitted, state)

    def encode(self, dataset: Dataset) -> Dataset:
        """Give the rows as the input model reads them, with their labels."""
        return self.fitted.prepared.encode(dataset)

    def start(self, inputs: Inputs) -> Values:
        """Start a joint fit where the pool alone puts `mu`."""
        return {name: x[0] for name, x in self.fitted.draws.items()} if inputs == "joint" else {}


class InputRun(NamedTuple):
    """The input model at one value of `mu`."""

    model: ModelLike
    data: Data  #: the rows as it sees them
    run: Run

    @property
    def mu(self) -> Values:
        """Its sites by name. A mixture adds each row's `P(k | x)`, and the log of that."""
        mu = self.run.values | self.run.deterministic
        if isinstance(self.run.observation, MixtureObservation):
            log_r = self.log_responsibilities
            mu |= {"responsibilities": jnp.exp(log_r), "log_responsibilities": log_r}
        return mu

    @property
    def log_responsibilities(self) -> Float[Array, "row component"]:
        return self.run.observation.class_log_probs().T

    @property
    def free(self) -> Values:
        """Its sites in unconstrained coordinates."""
        with handlers.block():
            return unconstrained(self.model, self.data, self.run.values)


def run_inputs(
    model: ModelLike, inputs: Inputs, data: Data, state: Values, X: Array | None = None
) -> InputRun:
    """Sample `mu` as `inputs` asks, and run the input model there.

    Args:
        state: that of the `InputDensity`.
        X: the rows that its `encode` gave, unless those are the rows of `data`.

    A joint program reads every row, so its model must leave `pool_rows` at None.
    """
    seen = replace(data.without_labels(), num_classes=0, soft=None, target=None)
    seen = replace(seen, state=state["inputs"], summary=ColumnSummary(*state["summary"]))
    if X is not None:
        rows = DenseRows(X.T[None].astype(data.rows.dtype), data.rows.has_missing)
        seen = replace(seen, rows=rows)
    run = _jointly(model, seen) if inputs == "joint" else _given_the_pool(model, seen, state)
    return InputRun(model, seen, run)


def _jointly(model: ModelLike, data: Data) -> Run:
    """Sample the input model's sites, and add the density of all the inputs."""
    with handlers.block(hide=[SITE]), Recorder() as recorder:
        model(data)
    run = Run.of(recorder.sites)
    add_row_terms("inputs", run.power * run.observation.log_likelihood(), "density")
    return run


def _given_the_pool(model: ModelLike, data: Data, state: Values) -> Run:
    """Run the input model at its mode, or at a draw from a Gaussian about its posterior."""
    free = state["centre"]
    if axes := state["axes"]:
        rank = len(next(iter(axes.values())))
        prior = dist.Normal().expand([rank]).to_event(1)
        z = numpyro.sample("input_variation", prior, infer={"strength": False})
        free = {name: x + jnp.tensordot(z, axes[name], 1) for name, x in free.items()}
    with handlers.block():
        return run_free(model, data, free, {})[0]


def _main_variations(free: Values) -> dict[str, Floats]:
    """Find the draws' principal axes `{site: [axis, ...]}`, each one standard deviation long."""
    deviations = {name: x - x.mean(0) for name, x in free.items()}
    flat = np.hstack([x.reshape(len(x), -1) for x in deviations.values()])
    standardised = flat / np.maximum(flat.std(0), 1e-300)
    scores = np.linalg.svd(standardised, full_matrices=False).U[:, :_RANK]
    return {name: np.tensordot(scores.T, x, 1) / len(x) ** 0.5 for name, x in deviations.items()}
