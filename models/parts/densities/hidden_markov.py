"""A hidden Markov model of sequences, for the conditional priors to build on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.sites import observe_inputs
from ssl_ppl.core.families.discrete import require_range
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Static, saved
from ssl_ppl.models.parts.fields import Prior, parameter, proportions, require_choice

type Emission = Literal["categorical", "gaussian"]


@saved("model.hidden-markov")
@dataclass(frozen=True, kw_only=True)
class HiddenMarkov(Model):
    """Each row is a sequence. It ends where NaN begins, or at `extras["lengths"]`.

    Args:
        num_states: how many hidden states there are.
        emission: "categorical" for symbols 0, 1, 2, ..., or "gaussian" for real numbers.
        initial: the prior of the first state.
        transition: the prior of each row of the transition matrix.
    """

    num_states: int = 4
    emission: Emission = "categorical"
    initial: Prior = None
    transition: Prior = None

    accepts = Accepts(any_width=True)

    def __post_init__(self) -> None:
        require_counts(num_states=self.num_states)

    def prepare(self, dataset: Dataset) -> tuple[float, float] | Static[int]:
        """Learn the mean and the spread of real numbers, or else how many symbols there are."""
        require_choice(Emission, emission=self.emission)
        if dataset.is_sparse:
            raise ValueError("HiddenMarkov needs dense rows.")
        steps = dataset.X.astype(float)
        if "lengths" in dataset.extras:
            steps[np.arange(steps.shape[1]) >= dataset.extras["lengths"][:, None]] = np.nan
        if self.emission == "gaussian":
            return np.nanmean(steps), np.nanstd(steps) or 1.0
        require_range(steps, "symbols 0, 1, 2, ... below 10,000", high=9_999, whole=True)
        return Static(max(2, int(np.nanmax(steps)) + 1))

    def program(self, data: Data) -> None:
        k = self.num_states
        initial = proportions("initial", self.initial, 2.0, data, state=k)
        transition = proportions("transition", self.transition, 2.0, data, state=k, next_state=k)
        steps, emit = data.X.T, self._emitter(data)
        if "lengths" in data.extras:
            is_within = jnp.arange(len(steps))[:, None] < data.extras["lengths"]
            steps = jnp.where(is_within, steps, jnp.nan)

        # The forward algorithm: `belief[state, row]` is P(state | the steps before this one).
        def forward(carry: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], None]:
            belief, log_density = carry
            log_emission = jnp.where(jnp.isnan(x), 0, emit(jnp.nan_to_num(x)))
            top = lax.stop_gradient(log_emission.max(0))
            joint = belief * jnp.exp(log_emission - top)
            total = joint.sum(0)
            return (transition.T @ (joint / total), log_density + top + jnp.log(total)), None

        start = jnp.broadcast_to(initial[:, None], (k, data.num_rows)), jnp.zeros(data.num_rows)
        observe_inputs(data, lax.scan(forward, start, steps)[0][1])

    def _emitter(self, data: Data) -> Callable[[Array], Array]:
        """Sample the emissions, as a function from a step to its log density `[state, row]`."""
        k = self.num_states
        if self.emission == "gaussian":
            mean, width = data.state
            loc = parameter("loc", None, dist.Normal(mean, 2 * width), data, state=k)
            variance = parameter("variance", None, dist.InverseGamma(2.0, width**2), data, state=k)
            return dist.Normal(loc[:, None], jnp.sqrt(variance)[:, None]).log_prob
        symbols = data.state.value
        log_probs = jnp.log(proportions("emission", None, 1.5, data, state=k, symbol=symbols))
        # A symbol never seen in training counts as missing.
        return lambda x: jnp.where((x >= 0) & (x < symbols), log_probs[:, x.astype(int)], 0)


def pad_sequences(sequences: Sequence[Sequence[float]]) -> Floats:
    """Lay out sequences of varying length as the rows of one array, filled out with NaN."""
    X = np.full((len(sequences), max(map(len, sequences))), np.nan)
    for row, sequence in zip(X, sequences, strict=True):
        row[: len(sequence)] = sequence
    return X
