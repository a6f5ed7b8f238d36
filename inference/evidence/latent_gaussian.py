"""Strengths, evidence and draws for a program that ends in `observe_features`."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.observations import LabelObservation
from ssl_ppl.core.contract.sites import COEFFICIENTS
from ssl_ppl.core.labels.shares import stratified
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.compiling import jit
from ssl_ppl.core.runtime.numerics import LEAST_ROWS, LOG_ZERO, padded_size
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.evidence import softmax_process as process
from ssl_ppl.inference.evidence.recentring import Draws, recentred
from ssl_ppl.inference.evidence.strengths import Solution, climb_evidence, run_with
from ssl_ppl.inference.problem import Problem

_MOST_CLASSES = 500  # Each labelled row has a covariance of classes by classes.


def label_limit(num_classes: int) -> int:
    """How many labelled rows the cubic steps take at once."""
    return padded_size(int(np.clip((1e9 / num_classes) ** (1 / 3), 256, 1024)))


def solve(problem: Problem) -> Solution:
    """With more labels than `label_limit`, a sample of them sets the strengths and the curvature.

    The mode of the coefficients always comes from them all.
    """
    program, data = problem.program, problem.data
    if data.num_classes > _MOST_CLASSES:
        raise ValueError(
            f"y has {data.num_classes:,} classes, and this model takes up to {_MOST_CLASSES}. If "
            "they are not identifiers or measurements, use 'joint-mixture' or 'text-mixture'."
        )
    labels, limit = _labels(data), label_limit(data.num_classes)
    y = np.asarray(data.y)
    count = int(np.sum(y >= 0))  # The labelled rows come first.
    if data.num_rows > limit:
        rows = stratified(y[:count], limit, problem.sample_rows.rng())
        few = _take(data, rows)
    else:  # Cubic costs call for less padding than they have, once they outweigh a compilation.
        few, rows = data, np.arange(max(LEAST_ROWS, 32 * -(-count // 32)))
    search = _Search(program, few, process.Labels(labels[0][:, rows], labels[1][rows]))
    tolerance = max(0.2, search.labels.weight.sum() / 300)  # nats; tiny beside the evidence
    h, log_volume = climb_evidence(
        search.prior, search.posterior, program, tolerance, problem.exact_evidence
    )

    design, found = search.at(h)
    log_evidence, w = float(found.log_evidence), np.asarray(found.dual) @ design
    if few is not data:
        design = np.asarray(_design(program, data, h, np.zeros((1, 1))).matrix)
        w, peak = jax.device_get(process.find_mode(design, labels, w))
    gaussian = _Gaussian.at(w, design, labels.weight[: len(design)], limit, problem.rng)
    if few is not data:
        log_evidence = float(peak) - gaussian.half_log_det()

    chosen = search.design(h)
    strengths = {name: chosen.values[name] for name in program.strengths}

    def draw(count: int) -> Draws:
        energy = Energy.of(program, data, jacobian=False, fixed=strengths)
        return recentred(energy, w.T.ravel(), gaussian.offsets, count)

    left_out = np.asarray(found.left_out)[:count]
    values = strengths | {COEFFICIENTS: w.T}
    return Solution(values, log_evidence + float(chosen.log_prior) + log_volume, (), draw, left_out)


_take = jit(Data.take)


@dataclass
class _Search:
    """The log densities of the strengths `h`. Each mode starts from the one before."""

    program: Program
    data: Data
    labels: process.Labels
    seen: dict[bytes, tuple[Floats, process.Evaluation]] = field(default_factory=dict)

    def prior(self, h: Floats) -> tuple[float, Floats]:
        design = self.design(h)
        return float(design.log_prior), design.gradient

    def posterior(self, h: Floats) -> tuple[float, Floats]:
        design, found = self.at(h)
        slope = np.asarray(found.gradient)
        pulled = self.design(h, (slope + slope.T) @ design)
        return float(found.log_evidence + pulled.log_prior), pulled.gradient

    def at(self, h: Floats) -> tuple[Floats, process.Evaluation]:
        """The design and its evaluation, both without the rows that are only padding."""
        if (key := h.tobytes()) not in self.seen:
            size = len(self.labels.weight)
            design = self.design(h).matrix[:size]
            if not np.isfinite(design).all():
                raise ValueError(
                    "The features are not finite. The program must fill in missing cells by "
                    "itself; otherwise ssl_ppl.check(model, X, y) may say why."
                )
            duals = [
                np.zeros_like(self.labels[0]),
                *(found.dual for _, found in self.seen.values()),
            ]
            found = process.evaluate(design @ design.T, self.labels, duals[-1])
            self.seen[key] = design, jax.device_get(found)
        return self.seen[key]

    def design(self, h: Floats, known: Floats | None = None) -> "_Design":
        slope = np.zeros((self.data.num_rows, self.program.sites[COEFFICIENTS].shape[0]))
        if known is not None:
            slope[: len(known)] = known
        return jax.device_get(_design(self.program, self.data, h, slope))


class _Design(NamedTuple):
    matrix: Any
    values: Values
    log_prior: Any  #: of `h`
    gradient: Any = None


@partial(jit, static_argnums=0)
def _design(program: Program, data: Data, h: Array, slope: Array) -> _Design:
    """The design at `h`, with the gradient in `h` of the log prior plus `<slope, design>`."""

    def total(h: Array) -> tuple[Array, _Design]:
        run, log_prior = run_with(program, data, h)
        assert isinstance(run.observation, LabelObservation) and run.observation.design is not None
        design = _Design(run.observation.design, run.values, log_prior)
        return log_prior + jnp.sum(slope * design.matrix), design

    gradient, design = jax.grad(total, has_aux=True)(h)
    return design._replace(gradient=gradient)


class _Gaussian(NamedTuple):
    mode: Floats
    design: Floats
    p: Floats
    weight: Floats
    rng: np.random.Generator

    @classmethod
    def at(
        cls, mode: Floats, design: Floats, weight: Floats, limit: int, rng: np.random.Generator
    ) -> "_Gaussian":
        p = special.softmax(mode @ design.T, 0)
        if len(design) <= limit:
            return cls(mode, design, p, weight, rng)
        # Keep rows in proportion to their curvature, and weight them to stand for the rest.
        influence = weight * (1 - (p * p).sum(0) + 1e-6)
        ranked = np.sort(influence)[::-1]
        threshold = (np.cumsum(ranked[::-1])[::-1][:limit] / np.arange(limit, 0, -1)).min()
        chance = np.minimum(influence / threshold, 1)
        rows = np.searchsorted(np.cumsum(chance), np.arange(limit) + 0.5).clip(0, len(chance) - 1)
        return cls(mode, design[rows], p[:, rows], weight[rows] / chance[rows].clip(1e-300), rng)

    def offsets(self, count: int) -> Floats:
        """Draws about the mode, each flattened as the site is."""
        return np.asarray(self._spread(count)[0]).mT.reshape(count, -1)

    def half_log_det(self) -> float:
        return float(self._spread(1)[1])

    def _spread(self, count: int) -> tuple[Array, Array]:
        noise = [self.rng.normal(size=(count, *x.shape)) for x in (self.mode, self.p)]
        return process.spread(self.design, self.p, self.weight, noise)


def _labels(data: Data) -> process.Labels:
    y = np.asarray(data.y)
    likelihood = np.eye(data.num_classes)[y] if data.soft is None else np.asarray(data.soft, float)
    log_likelihood = np.log(likelihood, np.full(likelihood.shape, LOG_ZERO), where=likelihood > 0)
    return process.Labels(
        np.where(y >= 0, log_likelihood.T, 0), np.asarray(data.weight, float) * (y >= 0)
    )
