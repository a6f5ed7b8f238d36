"""Export a fit as ArviZ's DataTree, with named dimensions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from ssl_ppl.core.arrays import HostArray, Indices
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.core.programs.prediction import at_each_draw
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.programs.simulation import log_priors
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.core.runtime.numerics import full_precision
from ssl_ppl.fitting.axes import axes_of
from ssl_ppl.fitting.simulating import from_prior, simulate
from ssl_ppl.inference import Result

if TYPE_CHECKING:
    from xarray import DataTree

GROUPS = ("prior", "prior_predictive", "posterior_predictive", "log_prior")
_PRIOR_DRAWS = 500
_TIE = 1e-11
_MOST_CELLS = 2**24  # of simulated inputs, over all the draws


@dataclass(frozen=True)
class Export:
    """What the groups of a DataTree are worked out from."""

    program: Program
    result: Result
    sample: Dataset  #: of the training rows
    pack: Callable[[Dataset], Data]
    seed: int

    def tree(
        self,
        method: str,
        rows: Dataset,
        positions: Indices,
        of_inputs: bool,
        groups: str | Sequence[str],
    ) -> "DataTree":
        """Export the draws, with the labels of `rows` as what is observed, or else their cells."""
        try:
            from arviz_base import from_dict
        except ImportError as error:
            raise ImportError(
                "to_arviz needs ArviZ: install ssl_ppl with its [arviz] extra."
            ) from error
        wanted = GROUPS if groups == "all" else [groups] if isinstance(groups, str) else groups
        if unknown := [name for name in wanted if name not in GROUPS]:
            raise ValueError(f"groups must be 'all' or among {list(GROUPS)}, not {unknown[0]!r}.")
        if clash := {"chain", "draw"} & self.result.draws.keys():
            raise ValueError(f"ArviZ keeps the name '{min(clash)}' for an axis. Rename that site.")
        if of_inputs:
            limit = _MOST_CELLS // (
                rows.num_features * max(math.prod(self.result.shape), _PRIOR_DRAWS)
            )
            kept = np.sort(rows.rng().permutation(len(rows))[: max(limit, 1)])
            rows, positions = rows[kept], positions[kept]

        data, flat = (
            self.pack(rows if len(rows) else self.sample[:1]),
            self.result.flat(self.program),
        )
        sites: dict[str, Mapping[str, HostArray]] = {"posterior": self.result.draws}
        others = {"sample_stats": self.result.sample_stats} if self.result.sample_stats else {}
        prior: Values = {}
        if {"prior", "prior_predictive"} & set(wanted):
            prior = from_prior(self.program, data, flat, _PRIOR_DRAWS, self.seed)
        if "prior" in wanted:
            sites["prior"] = {name: x[None] for name, x in prior.items()}
        if "log_prior" in wanted:
            with full_precision():
                terms = jax.device_get(log_priors(self.program, flat, data))
            others["log_prior"] = {name: x.reshape(self.result.shape) for name, x in terms.items()}

        reserved = ["component"] if "log_prior" in wanted else []  # by ArviZ's `psense_summary`
        tree = from_dict(sites, **axes_of(self.program, self.sample, reserved))
        tree["posterior"].attrs.update(inference_library="ssl_ppl", method=method)
        tree.update(from_dict(others).children)
        if len(rows):  # These get their axes apart from the sites, of which one may be called y.
            name, dims = ("X", ["row", "feature"]) if of_inputs else ("y", ["row"])
            coords = {
                "row": positions,
                "feature": np.array(rows.columns or range(rows.num_features)),
            }
            pointwise, observed = self._observed(rows, data, of_inputs, wanted, prior)
            for found, own in ({"log_likelihood": pointwise}, ["row"]), (observed, dims):
                named = {group: {name: x} for group, x in found.items()}
                tree.update(from_dict(named, coords=coords, dims={name: own}).children)
        return tree

    def _observed(
        self, rows: Dataset, data: Data, of_inputs: bool, wanted: Sequence[str], prior: Values
    ) -> tuple[HostArray, dict[str, HostArray]]:
        """Give the pointwise log likelihood, and what was observed and predicted, by group."""
        flat, shape = self.result.flat(self.program), self.result.shape
        with full_precision():
            question = "input_log_densities" if of_inputs else "label_log_probs"
            pointwise = np.asarray(at_each_draw(self.program, question, flat, data))[:, : len(rows)]
        # A label that is certain at most draws gives ties, on which ArviZ's Pareto smoothing fails.
        is_certain = np.abs(pointwise) < _TIE
        pointwise = np.where(is_certain, -_TIE * rows.rng().random(pointwise.shape), pointwise)
        labels: HostArray
        if rows.target is not None:
            labels = rows.target
        else:  # ArviZ's predictive checks need numbers.
            labels = rows.y if wanted else rows.classes[rows.y]
        found = {"observed_data": dense(rows.X) if of_inputs else labels}
        sources = {"prior_predictive": (prior, (1, -1)), "posterior_predictive": (flat, shape)}
        for group, (draws, leading) in sources.items():
            if group in wanted:
                X, y, _ = simulate(self.program, data, len(rows), draws, self.seed, not of_inputs)
                if (drawn := X if of_inputs else y) is None:
                    raise ValueError("A program that ends in observe_joint cannot simulate inputs.")
                found[group] = drawn.reshape(*leading, *drawn.shape[1:])
        return pointwise.reshape(*shape, -1), found
