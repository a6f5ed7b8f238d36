"""Variants that lead up to the last stage through easier ones (Seeger 2002, section 2.2.1)."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract import kernel
from ssl_ppl.core.contract.kernel import Mixture, Statistics
from ssl_ppl.core.programs.latent_sites import Role
from ssl_ppl.core.programs.tracing import Values
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.core.runtime.devices import on_host
from ssl_ppl.inference.em.conjugate import owner_of
from ssl_ppl.inference.em.e_step import Sweep, with_pool_times
from ssl_ppl.inference.em.label_loop import class_log_probs
from ssl_ppl.inference.em.loop import EitherLoop, Stage
from ssl_ppl.inference.em.variants.base import Variant, require_number

_FORMS = ["spherical", "diag", "tied"]


class _Gradual(Variant):
    """A variant whose value holds in the first stage, and then moves towards that of plain EM."""

    @property
    def num_early_stages(self) -> int:
        return self.options.get("stages", 10)


class StageCount(Variant):
    """The gradual variants take this many stages."""

    def check(self) -> None:
        require_counts(stages=self.value)
        reason = "counts the stages of e_anneal=, m_anneal= or admit=, and none is given"
        self.require(self.options.keys() & {"e_anneal", "m_anneal", "admit"}, reason)


class EStepAnnealing(_Gradual):
    """The responsibilities start at this temperature, and cool to 1. Until then `keep` waits."""

    def check(self) -> None:
        require_number(self.option, self.value, "a temperature above 1", lambda x: 1 < x < 1e30)

    def in_early_stage(self, stage: Stage, index: int, count: int) -> Stage:
        return stage.assigning(Partial(self._assign, np.float64(self.value ** (1 - index / count))))

    @staticmethod
    def _assign(temperature: Array, logits: Array, labels: Data, _: Array) -> tuple[Array, Array]:
        """Give the maximum of `E_Q[log p] + temperature H(Q)`, and the Q that reaches it."""
        rows, shares = kernel.exact_e_step((logits / temperature).astype(logits.dtype), labels)
        return temperature * rows, shares


class MStepAnnealing(_Gradual):
    """The weights and the table choose at random with this probability, which falls to 0."""

    def check(self) -> None:
        require_number(self.option, self.value, "a probability above 0", lambda x: 0 < x <= 1)
        self.require(self.require_mixture().by_row is None, "needs a mixture that all rows share")

    def in_early_stage(self, stage: Stage, index: int, count: int) -> Stage:
        wrapper = Partial(self._sweep, np.float64(self.value * (1 - index / count)))
        return stage._replace(assignment=stage.assignment.inside(wrapper))

    @staticmethod
    def _sweep(chance: Array, sweep: Sweep, mixture: Mixture) -> tuple[Array, Statistics]:
        weights, table = jax.tree.map(
            lambda p: (1 - chance) * p + chance / p.shape[-1], (mixture.weights, mixture.table)
        )
        value, statistics = sweep(replace(mixture, weights=weights, table=table))
        # Only chance explains a label that the table rules out, so that label is not counted.
        counts = jax.tree.map(lambda p, n: jnp.where(p > 0, n, 0), mixture.table, statistics.table)
        return value, statistics._replace(table=counts)


class Robust(_Gradual):
    """At first only this share of the pool takes part: each class's surest rows.

    The classes get places as they have labels, or the one that leads would take them all.
    """

    def check(self) -> None:
        require_number(self.option, self.value, "a share between 0 and 1", lambda x: 0 < x < 1)

    def in_early_stage(self, stage: Stage, index: int, count: int) -> Stage:
        return stage._replace(select=partial(self._surest, self.value ** (1 - index / count)))

    def _surest(self, share: float, loop: EitherLoop, data: Data) -> Data:
        log_p = np.asarray(class_log_probs(self.program, loop.values, data))
        margin, predicted = np.ptp(np.sort(log_p, 0)[-2:], 0), log_p.argmax(0)
        y, weight = on_host(data.y), on_host(data.weight)
        pool = (y < 0) & (weight > 0)
        labels = 1 + np.bincount(y + 1, weight, len(log_p) + 1)[1:]
        places = np.ceil(share * pool.sum() * labels / labels.sum()).astype(int)
        chosen = np.zeros(data.num_rows)
        for label, count in enumerate(places):
            rows = np.flatnonzero(pool & (predicted == label))
            chosen[rows[np.argsort(-margin[rows])[:count]]] = 1
        return with_pool_times(data, chosen)


class BroaderFamilies(Variant):
    """The covariances keep to each of these narrower forms in turn, before they take their own."""

    def check(self) -> None:
        forms = self.value
        if not isinstance(forms, list | tuple) or any(form not in _FORMS for form in forms):
            raise ValueError(f"broaden must be a list of forms among {_FORMS}, not {forms!r}.")
        self.require_mixture()
        reason = "needs Gaussian components whose variances or covariances are sites"
        self.require(self._spread_sites(), reason)

    @property
    def num_early_stages(self) -> int:
        return len(self.value)

    def in_early_stage(self, stage: Stage, index: int, count: int) -> Stage:
        if not self.value:
            return stage
        form = self.value[index * len(self.value) // count]
        return stage._replace(constrain=partial(self._narrowed, form))

    def _spread_sites(self) -> dict[str, Role]:
        """Find the sites that are a Gaussian's variances or covariances, or roots of them."""
        roles = {name: site.role for name, site in self.program.sites.items() if site.role}
        return {name: role for name, role in roles.items() if role.field in ("scale", "scale_tril")}

    def _narrowed(self, form: str, values: Values, statistics: Statistics) -> Values:
        values, project = dict(values), partial(_nearest, form, np.asarray(statistics.counts))
        for name, role in self._spread_sites().items():
            shape = getattr(owner_of(self.require_mixture(), role), role.field).shape
            spread = np.reshape(values[name], shape)
            if role.link != "same":
                spread = project(spread)
            elif spread.ndim == 2:
                spread = np.sqrt(project(spread**2))
            else:
                spread = np.linalg.cholesky(project(spread @ spread.mT))
            values[name] = spread.reshape(self.program.sites[name].shape)
        return values


def _nearest(form: str, counts: Floats, spread: Floats) -> Floats:
    """Give that form to variances `[component, column]`, or to one covariance a component."""
    if form == "tied":
        shares = np.maximum(counts, 1e-300) if len(spread) > 1 else None
        return np.repeat(np.average(spread, 0, shares)[None], len(spread), 0)
    variances = spread if spread.ndim == 2 else np.diagonal(spread, axis1=1, axis2=2)
    if form == "spherical":
        variances = np.repeat(variances.mean(1, keepdims=True), variances.shape[1], 1)
    return variances if spread.ndim == 2 else variances[..., None] * np.eye(spread.shape[1])
