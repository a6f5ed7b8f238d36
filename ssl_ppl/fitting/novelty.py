"""How likely a row is to be of no known class, under a mixture."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.novelty import NovelMixture, NovelObservation
from ssl_ppl.core.programs import prediction
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run, Values
from ssl_ppl.core.rows.data import Data


def lowest_density(of_training_rows: Floats) -> float:
    """Give a `log p(x)` as far under their first percentile as that is under their median."""
    low, middle = np.quantile(of_training_rows, [0.01, 0.5])
    return float(2 * low - middle)


def of_rows(lowest: float, program: Program, draws: Values, data: Data) -> Array:
    """Give the probability that a row is in a novel component, or outside the mixture altogether.

    Rows from outside it have the flat log density `lowest`.
    """
    outside = sigmoid(lowest - prediction.log_mean_density(program, draws, data))
    if data.rows.has_missing:  # The density of fewer cells is in other units.
        outside = jnp.where(jnp.isnan(data.X).any(1), 0, outside)
    if not isinstance(program.mixture, NovelMixture):
        return outside
    return outside + (1 - outside) * prediction.mean_of(_in_novel_component, program, draws, data)


def _in_novel_component(run: Run) -> Array:
    assert isinstance(run.observation, NovelObservation)
    return run.observation.novel_log_probs()
