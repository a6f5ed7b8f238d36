"""The transductive support vector machine (Seeger 2002, section 3.7, eq. 21)."""

from dataclasses import dataclass

from jax.nn import softplus

from ssl_ppl.core.runtime.arguments import require_at_least
from ssl_ppl.models.parts import Data, saved
from ssl_ppl.models.parts.classifiers.balanced import (
    BALANCE,
    KernelMachine,
    margins,
    observe_latent_labels,
)


@saved("model.transductive-svm")
@dataclass(frozen=True, kw_only=True)
class TransductiveSVM(KernelMachine):
    """The boundary keeps a wide margin from all the rows, labelled or not.

    A labelled row costs the hinge of its margin, and any other the least hinge over its labels.
    With two classes, the SVM's usual `C` is `2 * strength^2`.

    Args:
        pool_weight: how much the unlabelled rows count together, relative to the labelled ones.
        smoothing: the width over which the hinge's corners are rounded.
        sharpness: the log odds at a margin of one. It only serves to predict.
    """

    pool_weight: float = 1.0
    smoothing: float = 0.1
    sharpness: float = 2.5

    def program(self, data: Data) -> None:
        require_at_least(1e-6, smoothing=self.smoothing, sharpness=self.sharpness)
        mass, width = data.state.mass(self.pool_weight), self.smoothing
        outputs = self.outputs(data, 3.0, BALANCE * mass)
        hinge = width * softplus((1 - margins(outputs, width)) / width)
        observe_latent_labels(data, self.sharpness * outputs, hinge, mass, width)
