"""Variants that change what the labelled and the unlabelled rows add to the objective."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Run
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.core.runtime.numerics import padded_size
from ssl_ppl.inference.em.e_step import Assignment, Expectation, subset
from ssl_ppl.inference.em.loop import Loop, Stage
from ssl_ppl.inference.em.variants.base import Switch, Variant, require_number
from ssl_ppl.inference.energy import mixture_of


class WeightedPool(Variant):
    """An unlabelled row counts this much, so that the pool does not outweigh the labels."""

    def check(self) -> None:
        require_number(self.option, self.value, "zero or more", lambda x: 0 <= x < 1e30)

    def in_every_stage(self, stage: Stage) -> Stage:
        return stage._replace(unlabeled_weight=self.value)


class ConditionalLikelihood(Switch):
    """Labelled rows count by `log p(t | x) = log p(x, t) - log p(x)`, and the pool only if asked.

    EM bounds the first term as usual. The second stays exact, so the M-step is numerical.
    """

    def check(self) -> None:
        self.require_without("co_teach", why="co-EM has no objective to condition")
        self.require_labels_missing_at_random()

    def in_every_stage(self, stage: Stage) -> Stage:
        def e_steps(loop: Loop[Expectation], data: Data) -> Iterator[Expectation]:
            rows = np.flatnonzero(on_host(data.y) >= 0)
            inputs = subset(data, rows, padded_size(len(rows))).without_labels()
            inputs = replace(inputs, clamp=None)
            for joint in stage.e_steps(loop, data):
                likelihood = joint.likelihood - loop.expect(inputs, Assignment()).likelihood
                remainder = Partial(self._remainder, replace(inputs, own_centres=loop.own_centres))
                yield joint._replace(likelihood=likelihood, remainder=remainder)

        weight = self.options.get("unlabeled_weight", 0.0)
        return stage._replace(e_steps=e_steps, unlabeled_weight=weight)

    @staticmethod
    def _remainder(inputs: Data, program: Program, run: Run) -> Array:
        return -kernel.log_likelihood(mixture_of(run), inputs)


class SplitPool(Variant):
    """This share of the pool takes latent labels, and the prior sees only the rest.

    It takes effect through `split_pool`, before the model is prepared.
    """

    def check(self) -> None:
        self.require_diagnostic()


def split_pool(dataset: Dataset, share: object) -> tuple[Dataset, Dataset | None]:
    """Give the rows for the prior, and a bounded set for latent labels. Both keep the labels."""
    if share is None:
        return dataset, None
    share = require_number("pool_split", share, "a share between 0 and 1", lambda x: 0 < x < 1)
    pool = dataset.rng().permutation(np.flatnonzero(dataset.y < 0))
    latent, for_prior = np.split(pool, [round(share * len(pool))])
    rest, _ = dataset.without(for_prior).without_weightless()
    return dataset.without(latent), rest.sample(POOL_SAMPLE, keep_labelled=True)[0]
