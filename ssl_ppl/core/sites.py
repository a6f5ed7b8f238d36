"""The observation sites in which a program ends."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core import kernel
from ssl_ppl.core.data import Data
from ssl_ppl.core.families import as_family, with_axes
from ssl_ppl.core.numerics import safe_log

SITE = "observed"


class Observation(dist.Distribution):
    """The likelihood of all the rows, as one NumPyro site that back ends can also question."""

    support = dist.constraints.real
    data: Data

    def __init__(self, data: Data) -> None:
        self.data = data
        super().__init__(validate_args=False)

    @abstractmethod
    def log_likelihood(self) -> Array:
        """The log likelihood, less a term that no parameter touches."""

    @abstractmethod
    def class_log_probs(self) -> Float[Array, "class row"]:
        """`log p(t | x)` for every row. Labels play no part."""

    def log_base(self) -> Array:
        """The term that `log_likelihood` leaves out."""
        return jnp.zeros(())

    def log_prob(self, value: Any) -> Array:
        return self.log_likelihood() + self.log_base()

    def label_log_probs(self) -> Float[Array, " row"]:
        """`log p(label | x)` for every row; zero where there is no label."""
        labelled = self.data.y >= 0
        evidence = jnp.where(labelled, safe_log(self.data.label_likelihood()), 0)
        return jnp.where(labelled, logsumexp(self.class_log_probs() + evidence, 0), 0)

    def class_proportions(self) -> Float[Array, " class"]:
        return jnp.exp(self.class_log_probs()) @ self.data.weight / self.data.weight.sum()


class MixtureObservation(Observation):
    def __init__(self, data: Data, mixture: kernel.Mixture, components: Any) -> None:
        self.mixture, self.components = mixture, components
        super().__init__(data)

    def log_likelihood(self) -> Array:
        return kernel.log_likelihood(self.mixture, self.data)

    def log_base(self) -> Array:
        return kernel.log_base(self.mixture.family, self.data)

    def class_log_probs(self) -> Array:
        log_r = jax.nn.log_softmax(kernel.log_joint(self.mixture, self.data), 0)
        table = self.mixture.table
        return log_r if table is None else safe_log(table.T @ jnp.exp(log_r))

    def class_proportions(self) -> Array:
        weights, table = self.mixture.weights, self.mixture.table
        return weights if table is None else weights @ table


class LabelObservation(Observation):
    def __init__(self, data: Data, logits: Float[Array, "row class"]) -> None:
        self.logits = logits
        super().__init__(data)

    def log_likelihood(self) -> Array:
        return self.label_log_probs() @ self.data.weight

    def class_log_probs(self) -> Array:
        return jax.nn.log_softmax(self.logits.T, 0)


def observe_mixture(data: Data, weights: Any, components: Any, table: Any = None) -> None:
    """End a generative program: `p(x, t) = sum_k weights[k] components[k](x) table[k, t]`.

    Labels are observed where known and summed out elsewhere (Seeger 2002, eq. 4 and 12), and
    missing cells are marginalised.

    Args:
        weights: `P(k)`, of shape `[components]`.
        components: `P(x | k)`, a distribution with batch shape `[components]` and event shape
            `[columns]`; or a list of `(columns, distribution)` pairs, for their product.
        table: `P(t | k)`, of shape `[components, classes]`. Without it, component k is class k.
    """
    weights = with_axes(weights, 1)
    count = data.num_classes if table is None and data.num_classes else weights.shape[-1]
    if weights.shape != (count,):
        raise ValueError(
            f"The weights must have shape ({count},), but they have {weights.shape}. "
            "Unless there is one component a class, pass table=."
        )
    if table is not None:
        table = with_axes(table, 2)
        if table.shape != (count, data.num_classes):
            raise ValueError(
                f"The table must have shape {(count, data.num_classes)}, components by classes, "
                f"but it has {table.shape}."
            )
    mixture = kernel.Mixture(weights, table, as_family(components, (count, data.num_features)))
    numpyro.sample(SITE, MixtureObservation(data, mixture, components), obs=jnp.zeros(()))


def observe_labels(data: Data, prediction: Any) -> None:
    """End a diagnostic program: only labelled rows add to the likelihood.

    Args:
        prediction: logits of shape `[rows, classes]`; with two classes, also log odds of shape
            `[rows]`; or a distribution over class numbers with batch shape `[rows]`.
    """
    if isinstance(prediction, dist.Distribution):
        logits = prediction.log_prob(jnp.arange(data.num_classes)[:, None]).T
    else:
        logits = jnp.asarray(prediction)
    if logits.ndim == 1 and data.num_classes == 2:
        logits = jnp.stack([jnp.zeros_like(logits), logits], 1)
    if logits.shape != (data.num_rows, data.num_classes):
        raise ValueError(
            f"The logits must have shape {(data.num_rows, data.num_classes)}, rows by classes, "
            f"but they have {logits.shape}."
        )
    numpyro.sample(SITE, LabelObservation(data, logits), obs=jnp.zeros(()))


def pool_factor(name: str, data: Data, log_terms: Float[Array, " row"]) -> None:
    """Add one log term for each unlabelled row, respecting padding, weights and mini-batches."""
    if jnp.shape(log_terms) != (data.num_rows,):
        raise ValueError(
            f"'{name}' needs one term a row, shape ({data.num_rows},), not {jnp.shape(log_terms)}."
        )
    counted = (data.y < 0) & (data.weight > 0)
    total = jnp.where(counted, log_terms, 0) @ data.weight
    numpyro.sample(name, dist.Unit(total), obs=jnp.zeros(0), infer={"pool": True})
