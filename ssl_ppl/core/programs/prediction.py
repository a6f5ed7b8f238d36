"""Prediction: rerun the program on new rows at each draw, and ask its observation site."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr
from jaxtyping import Float

from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values, run_at
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit


@partial(jit, static_argnums=0)
def average(
    program: Program, draws: Values, data: Data
) -> tuple[Float[Array, "row class"], Float[Array, " row"]]:
    """The mean over draws of the class probabilities, and of their entropy."""
    program.require_unchanged()

    def add(totals: tuple[Array, Array], values: Values) -> tuple[tuple[Array, Array], None]:
        p = jnp.exp(run_at(program.model, data, values).observation.class_log_probs())
        return (totals[0] + p, totals[1] + entr(p).sum(0)), None

    zero = jnp.zeros((data.num_classes, data.num_rows))
    (p, entropy), _ = lax.scan(add, (zero, zero[0]), draws)
    total = p.sum(0)
    return (p / total).T, entropy / total


@partial(jit, static_argnums=0)
def average_moments(
    program: Program, draws: Values, data: Data
) -> tuple[Float[Array, "row 2"], Float[Array, " row"]]:
    """Over draws, the mean and the variance of each row's expected target; and the mean noise."""
    mean, noise = at_each_draw(program, "moments", draws, data).swapaxes(0, 1)
    return jnp.stack([mean.mean(0), mean.var(0)], 1), noise.mean(0)


@partial(jit, static_argnums=(0, 1))
def at_each_draw(program: Program, question: str, draws: Values, data: Data) -> Array:
    """The answer of the observation site's method `question`, with draws on the first axis."""
    program.require_unchanged()
    return lax.map(lambda v: getattr(run_at(program.model, data, v).observation, question)(), draws)
