"""The base of the Gaussian processes whose features come from a density of the inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.geometry.distances import dense
from ssl_ppl.models.parts import POOL_SAMPLE, Dataset, Values, saved
from ssl_ppl.models.parts.classifiers.features import FeatureModel
from ssl_ppl.models.parts.densities.input_density import InputDensity, Inputs
from ssl_ppl.models.parts.fields import require_choice


@saved("state.input-rows")
@dataclass(frozen=True, eq=False)
class InputRows:
    """A basis that stops at the input model's rows, because the features move with `mu`."""

    density: InputDensity
    rest: Any  #: what else the program needs to make the features

    @property
    def state(self) -> tuple[Values, Any]:
        return self.density.state, self.rest

    def __call__(self, dataset: Dataset) -> Floats:
        return dense(self.density.encode(dataset).X)


@dataclass(frozen=True, kw_only=True)
class InputFeatureModel(FeatureModel):
    """Plugged in, the features are computed once. Otherwise the program computes them.

    A subclass's `prepare` then returns `InputRows`, and its `prior` calls `run_inputs`.

    Args:
        inputs: "plugin" fixes the input model before the labels are seen. "averaged" samples its
            parameters from a Gaussian that matches their posterior given the inputs, and "joint"
            infers them together with the classifier (Seeger 2002, eq. 20 and 13).
    """

    inputs: Inputs = "plugin"

    def __post_init__(self) -> None:
        require_choice(Inputs, inputs=self.inputs)

    @property
    def pool_rows(self) -> int | None:  # type: ignore[override]
        return None if self.inputs == "joint" else POOL_SAMPLE

    def encode(self, dataset: Dataset, state: Any) -> tuple[Dataset, object]:
        if isinstance(state, InputRows):  # Sparse rows stay sparse, and keep their extras.
            return state.density.encode(dataset), state.state
        return super().encode(dataset, state)

    def start(self, state: Any, rng: np.random.Generator) -> Values:
        return state.density.start(self.inputs) if isinstance(state, InputRows) else {}
