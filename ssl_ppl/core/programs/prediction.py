"""To predict, rerun the program on new rows at each draw, and ask its observation site."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import entr

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.rowwise import namespace, rowwise, softmax


class Prediction(NamedTuple):
    """What a fit says of each row, averaged over its draws."""

    p: Floats  #: [row, class]; for a real target, the mean and the variance of its expected value
    noise: Floats  #: the mean entropy of a draw's probabilities, or the variance of a real target

    def adjusted(self, power: float = 1.0, shift: Floats | float = 0.0) -> "Prediction":
        """Raise the probabilities to `power`, and add `shift` to their logarithms."""
        return self if power == 1 and not np.any(shift) else _adjusted(self, power, shift)


@rowwise()
def _adjusted(before: Prediction, power: float, shift: Floats | float) -> Prediction:
    """Adjust the probabilities, and scale the noise so that it keeps its share of their entropy."""
    xp = namespace(before.p)
    log_p = xp.log(xp.maximum(before.p, 1e-300))
    q = softmax(power * log_p + shift, 1)
    gain = (q * xp.log(q)).sum(1) / xp.minimum((before.p * log_p).sum(1), -1e-300)
    return Prediction(q, before.noise * gain)


@partial(jit, static_argnums=0)
def average(program: Program, draws: Values, data: Data) -> tuple[Array, Array]:
    """Average over the draws, to give the two fields of a `Prediction` for each row of `data`."""
    if data.target is not None:
        mean, noise = at_each_draw(program, "moments", draws, data).swapaxes(0, 1)
        return jnp.stack([mean.mean(0), mean.var(0)], 1), noise.mean(0)
    program.require_unchanged()

    def add(totals: tuple[Array, Array], values: Values) -> tuple[tuple[Array, Array], None]:
        p = jnp.exp(run_at(program.model, data, values).observation.class_log_probs())
        return (totals[0] + p, totals[1] + entr(p).sum(0)), None

    zero = jnp.zeros((data.num_classes, data.num_rows))
    (p, entropy), _ = lax.scan(add, (zero, zero[0]), draws)
    total = p.sum(0)
    return (p / total).T, entropy / total


@partial(jit, static_argnums=(0, 1))
def at_each_draw(program: Program, question: str, draws: Values, data: Data) -> Array:
    """Call the observation site's method `question` at each draw. Draws are on the first axis."""
    program.require_unchanged()
    return lax.map(lambda v: getattr(run_at(program.model, data, v).observation, question)(), draws)
