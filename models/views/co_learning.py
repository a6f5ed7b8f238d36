"""Two model classes that teach each other (Seeger 2002, section 3.3; Goldman and Zhou)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax
from numpyro import handlers

from ssl_ppl.models.parts import Data, Dataset, Values, saved
from ssl_ppl.models.parts.bases.basis import Basis
from ssl_ppl.models.parts.classifiers.balanced import (
    BALANCE,
    LOG_ODDS,
    PoolModel,
    balanced_intercept,
    observe_latent_labels,
    slopes,
)
from ssl_ppl.models.parts.classifiers.composite import Composite
from ssl_ppl.models.parts.classifiers.features import FeatureModel, PoolGP
from ssl_ppl.models.parts.fields import Prior
from ssl_ppl.models.priors.logistic import Logistic


@saved("model.co-learning")
@dataclass(frozen=True)
class CoLearning(Composite, PoolModel):  # type: ignore[override]
    """Classifiers of different kinds give an unlabelled row the same label.

    Args:
        parts: the classifiers. The first one's sites are `part0.coefficients` and so on. They
            share `intercept` in place of their own.
        intercept: the prior of each class's mean output, or its fixed value.
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
    """

    parts: Sequence[FeatureModel] = (Logistic(strength=5.0), PoolGP())
    intercept: Prior = None
    pool_weight: float = 2.0

    sample_rows = 512

    def basis(self, dataset: Dataset) -> Basis:
        return self.bases(dataset, least=2)

    def start(self, state: Any, rng: np.random.Generator) -> Values:
        return self.starts_of_parts(state[0], rng)

    def program(self, data: Data) -> None:
        pool, mass = data.state, data.state.mass(self.pool_weight)
        intercept = LOG_ODDS * balanced_intercept(data, self.intercept, BALANCE * mass)
        log_p = jnp.zeros(())
        for part in self.draw_parts(data, jnp.vstack([data.X, pool.sample]), pool.basis_state):
            with handlers.scope(prefix=part.name, divider="."):
                standard = slopes(data, len(part.scale))
            outputs = part.features @ (part.scale[:, None] * standard)
            logits, on_sample = jnp.split(outputs, [data.num_rows])
            # Each part is centred on the sample, so that its mean logits are the intercept.
            offset = intercept - pool.sample_share @ on_sample
            part.add_own_sites(standard, offset)
            log_p += log_softmax(logits + offset)
        observe_latent_labels(data, log_p / len(self.parts), -log_p, mass)
