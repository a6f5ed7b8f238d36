"""Any model of the inputs, and any prior on the classifier given it (Seeger 2002, 1.3.3, 2.4)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.observations import MixtureObservation
from ssl_ppl.core.contract.sites import SITE, add_row_terms, observe_features
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.programs.tracing import Run, run_free
from ssl_ppl.core.rows.tiles import DenseRows
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, ModelLike, Values, saved
from ssl_ppl.models.parts.densities.inputs import FittedInputs
from ssl_ppl.models.parts.densities.mixed_columns import ColumnSplit
from ssl_ppl.models.parts.densities.mixture import MixtureDensity
from ssl_ppl.models.parts.fields import positive, require_choice
from ssl_ppl.storage.forms import constant

type Inputs = Literal["plugin", "averaged", "joint"]

_DRAWS, _RANK = 500, 64
#: A mixture turns categories into codes, and a user's conditional expects the table's own columns.
#: So the coded rows travel as an extra of this name, and their summary in the state.
_CODED = "coded inputs"


@saved("function.shared-components", constant)
def shared_components(data: Data, mu: Values) -> None:
    """The default conditional prior: each component of a mixture leans towards some class."""
    observe_features(data, mu["responsibilities"], positive("strength", None, 3.0, 1.0, data))


#: The input model's fit, and what the program needs of it.
type _State = tuple[FittedInputs, dict[str, Any]]


@saved("model.input-dependent")
@dataclass(frozen=True)
class InputDependent(Model):
    """The classifier's prior depends on a model of the inputs; you can write both.

    The joint density is `p(mu) p(x | mu) p(theta | mu) p(t | x, theta)`.

    Args:
        input_model: a program of `data` that ends in `observe_mixture` or `observe_inputs`. It
            sees no labels.
        conditional: a program of `(data, mu)` that ends in `observe_labels` or `observe_features`.
            `mu` holds the input model's sites by name, and for a mixture "responsibilities",
            each row's `P(k | x)`.
        inputs: "plugin" fixes `mu` at its mode. "averaged" gives it a Gaussian prior that
            matches its posterior given the inputs (eq. 20), along up to 64 directions. "joint"
            infers `mu` and `theta` together (eq. 13), so `conditional` must be normalised.
        input_method: the back end for the input model. By default EM or MAP, and Laplace when
            `inputs` is "averaged".
    """

    input_model: ModelLike = MixtureDensity()
    conditional: Callable[[Data, Values], None] = shared_components
    inputs: Inputs = "plugin"
    input_method: str | None = None

    def __post_init__(self) -> None:
        require_choice(Inputs, inputs=self.inputs)

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        accepted = Accepts.of(self.input_model)
        is_default = self.conditional is shared_components
        return accepted._replace(missing_cells=accepted.missing_cells and is_default)

    def prepare(self, dataset: Dataset) -> _State:
        averaged = self.inputs == "averaged"
        method = self.input_method or ("laplace" if averaged else "auto")
        fitted = FittedInputs.of(self.input_model, dataset, method, _DRAWS if averaged else 1)
        centre = {name: x.mean(0) for name, x in fitted.free.items()}
        axes = _main_variations(fitted.free) if averaged else {}
        learned = {"inputs": fitted.prepared.program_state, "centre": centre, "axes": axes}
        is_coded = isinstance(fitted.prepared.state, ColumnSplit)
        if is_coded and self.conditional is not shared_components:
            learned[_CODED] = fitted.prepared.summary
        return fitted, learned

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        fitted, learned = state
        rows = fitted.prepared.encode(dataset)
        if _CODED in learned:
            extras = {**rows.extras, _CODED: dense(rows.X)}
            rows = replace(rows, X=dataset.X, columns=dataset.columns, extras=extras)
        return rows, learned

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        return {n: x[0] for n, x in state[0].draws.items()} if self.inputs == "joint" else {}

    def program(self, data: Data) -> None:
        inputs = replace(data.without_labels(), num_classes=0, soft=None, target=None)
        inputs = replace(inputs, state=data.state["inputs"])
        if _CODED in data.state:
            tiles = data.extras[_CODED].T[None].astype(data.rows.dtype)
            rows = DenseRows(tiles, data.rows.has_missing)
            inputs = replace(inputs, rows=rows, summary=data.state[_CODED])
        is_joint = self.inputs == "joint"
        run = self._jointly(inputs) if is_joint else self._given_the_pool(inputs, data.state)
        mu = run.values | run.deterministic
        if isinstance(run.observation, MixtureObservation):
            mu["responsibilities"] = jnp.exp(run.observation.class_log_probs().T)
        self.conditional(data, mu)

    def _jointly(self, inputs: Data) -> Run:
        """Sample the input model's sites, and add the density of all the inputs."""
        with handlers.block(hide=[SITE]), handlers.trace() as trace:
            self.input_model(inputs)
        run = Run.of(trace)
        add_row_terms("inputs", run.power * run.observation.log_likelihood(), "density")
        return run

    def _given_the_pool(self, inputs: Data, state: Values) -> Run:
        """Run the input model at its mode, or at a draw from a Gaussian about its posterior."""
        free = state["centre"]
        if axes := state["axes"]:
            rank = len(next(iter(axes.values())))
            prior = dist.Normal().expand([rank]).to_event(1)
            z = numpyro.sample("input_variation", prior, infer={"strength": False})
            free = {name: x + jnp.tensordot(z, axes[name], 1) for name, x in free.items()}
        with handlers.block():
            return run_free(self.input_model, inputs, free, {})[0]


def _main_variations(free: Values) -> dict[str, Floats]:
    """Find the draws' principal axes `{site: [axis, ...]}`, each one standard deviation long."""
    deviations = {name: x - x.mean(0) for name, x in free.items()}
    flat = np.hstack([x.reshape(len(x), -1) for x in deviations.values()])
    standardised = flat / np.maximum(flat.std(0), 1e-300)
    scores = np.linalg.svd(standardised, full_matrices=False).U[:, :_RANK] / len(flat) ** 0.5
    return {name: np.tensordot(scores.T, x, 1) for name, x in deviations.items()}
