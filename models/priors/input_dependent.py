"""Any model of the inputs, and any prior on the classifier given it (Seeger 2002, 1.3.3, 2.4)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from ssl_ppl.core.contract.sites import observe_features
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, ModelLike, Values, saved
from ssl_ppl.models.parts.bases.kernels import LinearBasis, linear_basis
from ssl_ppl.models.parts.densities.gaussians import Gaussian
from ssl_ppl.models.parts.densities.input_density import CODED, InputDensity, Inputs, run_inputs
from ssl_ppl.models.parts.densities.mixed_columns import ColumnSplit
from ssl_ppl.models.parts.densities.mixture import MixtureDensity
from ssl_ppl.models.parts.densities.principal_mixture import PrincipalMixture, PrincipalScores
from ssl_ppl.models.parts.fields import Prior, positive, require_choice

#: A mixture may turn the rows into codes or scores, and a user's conditional expects the table's
#: own columns. So the input model's rows then travel as an extra, as the linear features do.
_LINEAR = "linear features"


@saved("conditional.shared-components")
@dataclass(frozen=True, kw_only=True)
class SharedComponents:
    """The default conditional prior: `logistic`'s logits, plus a leaning for each component.

    Each part has its own strength, so the labels can choose either part alone.

    Args:
        strength: the prior of the size of a component's leaning towards a class.
        linear_strength: the prior of the size of the linear logits. Zero leaves them out.
        softness: the prior of the temperature at which a row is shared among the components. One
            gives `P(k | x)`, which a rough mixture makes too sure of its borders.
    """

    strength: Prior = None
    linear_strength: Prior = None
    softness: Prior = None

    @property
    def has_linear_part(self) -> bool:
        return not (isinstance(self.linear_strength, int | float) and self.linear_strength == 0)

    def __call__(self, data: Data, mu: Values) -> None:
        if "log_responsibilities" not in mu:
            raise ValueError(
                "The default conditional prior needs an input_model that is a mixture. Write a "
                "conditional for this one, or give it to FisherKernel."
            )
        if self.has_linear_part and _LINEAR not in data.extras:
            raise ValueError(
                "SharedComponents has its linear part only as the conditional itself. Inside "
                "another conditional, give it linear_strength=0."
            )
        softness = positive("softness", self.softness, 4.0, 0.5, data)
        shares = jax.nn.softmax(mu["log_responsibilities"] / softness)
        parts = [positive("strength", self.strength, 6.0, 1.0, data) * shares]
        if self.has_linear_part:
            strength = positive("linear_strength", self.linear_strength, 3.0, 1.0, data)
            parts.append(strength * data.extras[_LINEAR])
        observe_features(data, jnp.hstack(parts))


type _State = tuple[InputDensity, LinearBasis | None]


@saved("model.input-dependent")
@dataclass(frozen=True)
class InputDependent(Model):
    """The classifier's prior depends on a model of the inputs; you can write both.

    The joint density is `p(mu) p(x | mu) p(theta | mu) p(t | x, theta)`.

    Args:
        input_model: a program of `data` that ends in `observe_mixture` or `observe_inputs`. It
            sees no labels. By default it is a `PrincipalMixture`; for a conditional of your own,
            it is eight diagonal Gaussians on the table's own columns.
        conditional: a program of `(data, mu)` that ends in `observe_labels` or `observe_features`.
            `mu` holds the input model's sites by name, and for a mixture "responsibilities",
            each row's `P(k | x)`, and "log_responsibilities".
        inputs: "plugin" fixes `mu` at its mode. "averaged" gives it a Gaussian prior that
            matches its posterior given the inputs (eq. 20), along up to 64 directions. "joint"
            infers `mu` and `theta` together (eq. 13), so `conditional` must be normalised.
        input_method: the back end for the input model. By default EM or MAP, and Laplace when
            `inputs` is "averaged".
    """

    input_model: ModelLike | None = None
    conditional: Callable[[Data, Values], None] = SharedComponents()
    inputs: Inputs = "plugin"
    input_method: str | None = None

    def __post_init__(self) -> None:
        require_choice(Inputs, inputs=self.inputs)

    @property
    def _is_own(self) -> bool:
        """Whether the conditional is the user's, which reads the table's cells for itself."""
        return not isinstance(self.conditional, SharedComponents)

    @property
    def _has_linear_part(self) -> bool:
        return isinstance(self.conditional, SharedComponents) and self.conditional.has_linear_part

    @property
    def _input_model(self) -> ModelLike:
        if self.input_model is not None:
            return self.input_model
        return MixtureDensity(family=Gaussian("diag")) if self._is_own else PrincipalMixture()

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        accepted = Accepts.of(self._input_model)
        return accepted._replace(
            missing_cells=accepted.missing_cells and not self._is_own,
            any_width=accepted.any_width and not self._has_linear_part,
        )

    def prepare(self, dataset: Dataset) -> _State:
        density = InputDensity.of(self._input_model, dataset, self.inputs, self.input_method)
        return density, linear_basis(dataset, "standard") if self._has_linear_part else None

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        density, linear = state
        rows = density.encode(dataset)
        if linear is not None:
            rows = replace(rows, extras={**rows.extras, _LINEAR: linear(dataset)})
        is_coded = isinstance(density.fitted.prepared.state, ColumnSplit | PrincipalScores)
        if is_coded and self._is_own:
            extras = {**dataset.extras, CODED: dense(rows.X)}
            rows = replace(rows, X=dataset.X, columns=dataset.columns, extras=extras)
        return rows, density.state

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        return state[0].start(self.inputs)

    def program(self, data: Data) -> None:
        coded = data.extras.get(CODED)
        self.conditional(
            data, run_inputs(self._input_model, self.inputs, data, data.state, coded).mu
        )
