"""The pool may hold classes that no label shows (Miller and Browning 2003)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.amending import Amended
from ssl_ppl.core.contract.novelty import NovelObservation
from ssl_ppl.core.contract.observations import Observation
from ssl_ppl.core.programs import prediction
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.inference.run import Inferred, infer
from ssl_ppl.models.mixtures.separator_mixture import SeparatorMixture
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, Values, saved
from ssl_ppl.models.parts.classifiers.balanced import label_matrix
from ssl_ppl.models.parts.densities.components import Components
from ssl_ppl.models.parts.fields import Prior, parameter

_STRAY = 0.01  # This share of a novel component's rows are of known classes all the same.
_LABELS_EACH = 4  # A component must expect about this many labels for their absence to tell.


@saved("state.novel-class")
class Findings(NamedTuple):
    """What a separator mixture, fitted first, says of its components and of the labels."""

    of_mixture: object  #: the mixture's own state
    novel: Floats  #: the share of each component's rows that are likely of no known class
    rates: Floats  #: the share of each known class's rows that have a label
    floor: Floats  #: a log density well under that of nearly all training rows


@saved("model.novel-class")
@dataclass(frozen=True, kw_only=True)
class NovelClass(Model):
    """Some clusters may be of a class that no label shows, and `novelty` finds their rows.

    Args:
        num_components: by default one for every four labels, from two more than the classes up to
            three for each class and three more.
        novel_chance: the prior probability that a component is of no known class.
        novel: a prior of each component's share of novel rows, to infer these with the rest. By
            default they are fixed at what the counts of labels imply.
        label_rates: the prior of each known class's chance of being labelled, or their values.

    The other fields are `SeparatorMixture`'s.
    """

    family: Components | str = SeparatorMixture.family
    num_components: int | None = None
    novel_chance: float = 0.05
    novel: Prior = None
    label_rates: Prior = None
    weights: Prior = None
    table: Prior = None

    needs_classes = True
    accepts = Accepts(missing_cells=True)

    def __post_init__(self) -> None:
        self._mixture(self.num_components)  # Building it checks the fields.
        if not 0 < self.novel_chance < 1:
            raise ValueError(f"novel_chance must be between 0 and 1, not {self.novel_chance}.")

    def prepare(self, dataset: Dataset) -> tuple[Findings, Values]:
        c, num_labels = len(dataset.classes), dataset.labelled.weight.sum()
        count = self.num_components or int(np.clip(num_labels / _LABELS_EACH, c + 2, 3 * c + 3))
        found = infer(self._mixture(count), dataset, "em", progress=False, restarts=4)
        r, log_density = _memberships_and_densities(found)
        novel, rates = _natures(found.sample, r, self.novel_chance)
        low, middle = np.quantile(log_density, [0.01, 0.5])
        mode = {name: x[0] for name, x in found.result.flat(found.program).items()}
        return Findings(found.prepared.state, novel, rates, np.array(2 * low - middle)), mode

    def encode(self, dataset: Dataset, state: tuple[Findings, Values]) -> tuple[Dataset, object]:
        findings, _ = state
        rows, seen = self._mixture(len(findings.novel)).encode(dataset, findings.of_mixture)
        return rows, findings._replace(of_mixture=seen)

    def decode(self, X: Floats, state: tuple[Findings, Values]) -> Floats:
        return self._mixture(len(state[0].novel)).decode(X, state[0].of_mixture)

    def start(self, state: tuple[Findings, Values], rng: np.random.Generator) -> Values:
        findings, mode = state
        return {**mode, "label_rates": findings.rates, "novel": findings.novel.clip(1e-4)}

    def program(self, data: Data) -> None:
        of_mixture, implied, typical, floor = data.state
        novel = parameter("novel", self.novel, implied, data, component=len(implied))
        default = dist.Beta(2.0, 1 / typical.mean())
        rates = parameter("label_rates", self.label_rates, default, data, class_=data.num_classes)

        def with_novel_rows(plain: Observation) -> Observation:
            observed = NovelObservation.of(replace(plain, data=data), novel, rates, floor)
            numpyro.deterministic("novel_share", observed.population.weights @ novel)
            return observed

        with Amended(with_novel_rows):
            self._mixture(len(implied)).program(replace(data, state=of_mixture))

    def _mixture(self, count: int | None) -> SeparatorMixture:
        return SeparatorMixture(
            family=self.family, num_components=count, weights=self.weights, table=self.table
        )


def _memberships_and_densities(found: Inferred) -> tuple[Floats, Floats]:
    """Give `P(k | x)` and `log p(x)` for the sample of the rows that a fit keeps."""
    rows, draws = found.sample, found.result.flat(found.program)
    with full_precision():
        data = replace(found.prepared.pack(rows, tiled=True), own_centres=False)
        r = prediction.mean_responsibilities(found.program, draws, data)
        log_density = prediction.log_mean_density(found.program, draws, data)
    return np.asarray(r)[: len(rows)], np.asarray(log_density)[: len(rows)]


def _natures(rows: Dataset, r: Floats, chance: float) -> tuple[Floats, Floats]:
    """Weigh, for each component, whether its labels are as many as a known class's would be."""
    labelled = rows.labelled
    labels = (r[rows.y >= 0].T * labelled.weight) @ label_matrix(labelled)  # [component, class]
    sizes, novel = rows.weight @ r, np.zeros(r.shape[1])
    table = (labels + 0.01) / (labels + 0.01).sum(1, keepdims=True)
    for _ in range(10):  # The rates depend on which rows are of known classes, and vice versa.
        rates = (labels.sum(0) + 1) / ((sizes * (1 - novel)) @ table + 2)
        rates = rates.clip(max=1 - _STRAY)
        # The counts are Poisson, with a mean that is `_STRAY` times as large if it is novel.
        unseen = special.logsumexp(-(1 - _STRAY) * np.outer(sizes, rates), 1, b=table)
        log_odds = special.logit(chance) + labels.sum(1) * np.log(_STRAY) - unseen
        novel = (1 - _STRAY) * special.expit(log_odds)
    return novel, rates
