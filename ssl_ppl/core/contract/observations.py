"""What an observation site holds: a likelihood that back ends can question."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from ssl_ppl.core.contract import kernel
from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.numerics import safe_log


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

    def input_log_probs(self) -> Float[Array, " row"]:
        """`log p(x)` for every row, less a term that no parameter touches."""
        raise ValueError("A model of the inputs must end in observe_mixture or observe_inputs.")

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

    def input_log_probs(self) -> Array:
        return logsumexp(kernel.log_joint(self.mixture, self.data), 0)

    def class_proportions(self) -> Array:
        weights, table = self.mixture.weights, self.mixture.table
        return weights if table is None else weights @ table


class InputObservation(Observation):
    def __init__(self, data: Data, log_density: Float[Array, " row"]) -> None:
        self.log_density = log_density
        super().__init__(data)

    def log_likelihood(self) -> Array:
        return self.log_density @ self.data.weight

    def input_log_probs(self) -> Array:
        return self.log_density

    def class_log_probs(self) -> Array:
        raise ValueError("A program that ends in observe_inputs has no classes or components.")


class LabelObservation(Observation):
    def __init__(
        self,
        data: Data,
        logits: Float[Array, "row class"],
        views: Sequence[Float[Array, "row class"]] = (),
        design: Float[Array, "row basis"] | None = None,
    ) -> None:
        self.logits, self.views = logits, views
        self.design = design  #: if set, the logits are `design @ coefficients`
        super().__init__(data)

    def log_likelihood(self) -> Array:
        return self.label_log_probs() @ self.data.weight

    def class_log_probs(self) -> Array:
        return jax.nn.log_softmax(self.logits.T, 0)

    def view_log_probs(self) -> Float[Array, "view class row"]:
        """Each view's own `log p(t | x)`. A program without views is one view."""
        return jax.nn.log_softmax(jnp.stack(self.views or [self.logits]).mT, 1)


class TargetObservation(Observation):
    def __init__(
        self, data: Data, distribution: Any, design: Float[Array, "row basis"] | None = None
    ) -> None:
        self.distribution = distribution
        #: if set, the distribution is normal about `design @ coefficients` plus a constant
        self.design = design
        super().__init__(data)

    def log_likelihood(self) -> Array:
        return self.label_log_probs() @ self.data.weight

    def label_log_probs(self) -> Array:
        return jnp.where(self.data.y >= 0, self.distribution.log_prob(self.data.target), 0)

    def moments(self) -> Float[Array, "2 row"]:
        """The mean and the variance of each row's target."""
        mean, variance, _ = jnp.broadcast_arrays(
            self.distribution.mean, self.distribution.variance, self.data.weight
        )
        return jnp.stack([mean, variance])

    def class_log_probs(self) -> Array:
        raise ValueError("A fit to real targets has no classes.")
