"""Learn from the votes of sources of unknown skill (Dawid and Skene 1979; Raykar et al. 2010)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ssl_ppl.core.arrays import Floats
from ssl_ppl.core.contract.amending import Amended, with_evidence
from ssl_ppl.core.labels.reading import Labels
from ssl_ppl.core.labels.votes import read_votes, voted_classes, with_voted_rows
from ssl_ppl.core.model import inner_model
from ssl_ppl.core.runtime.numerics import safe_log
from ssl_ppl.models.parts import Accepts, Data, Dataset, Model, ModelLike, Values, saved
from ssl_ppl.models.parts.fields import Prior, proportions
from ssl_ppl.models.priors.logistic import Logistic

VOTES = "votes"
_CODES = "vote codes"  # the extra that holds the votes as class numbers, once they are read
#: What the classifier learned of the training rows, and the number of sources.
type _State = tuple[object, int]


@saved("model.annotators")
@dataclass(frozen=True)
class Annotators(Model):
    """The true class is hidden, and each source of votes confuses the classes in its own way.

    It needs `extras={"votes": votes}`, a table `[row, source]` with blanks where a source gave no
    vote. Any labels in `y` are taken as true.

    Args:
        classifier: the model of the true class: an entry of the zoo, or a program of your own.
        confusion: the prior of `P(vote | class)` as `[source, class, vote]`, or its known values.
            The default is a Dirichlet that adds two right votes and one wrong one to each row.
    """

    classifier: ModelLike = Logistic()
    _: KW_ONLY
    confusion: Prior = None

    needs_classes = True
    marks_its_labels = True

    def __post_init__(self) -> None:
        if isinstance(self.classifier, type) or not callable(self.classifier):
            raise ValueError(f"classifier must be a model such as GP(), not {self.classifier!r}.")

    @property
    def accepts(self) -> Accepts:  # type: ignore[override]
        inner = Accepts.of(self.classifier)
        return inner._replace(absent_extras=(*inner.absent_extras, VOTES, _CODES))

    @property
    def pool_rows(self) -> int | None:  # type: ignore[override]
        return self._inner.pool_rows

    def read_labels(self, dataset: Dataset, finds_classes: bool) -> Dataset:
        if VOTES not in dataset.extras:
            return dataset
        extras, classes = dict(dataset.extras), dataset.classes
        votes = extras.pop(VOTES)
        classes = voted_classes(votes, classes) if finds_classes else classes
        codes = extras[_CODES] = read_votes(votes, classes)
        if finds_classes and codes.max() < 0:
            raise ValueError("extras['votes'] holds only blanks.")
        given = Labels(dataset.y, dataset.classes, dataset.soft)
        y, _, soft = with_voted_rows(given, classes, codes)
        return replace(dataset, y=y, classes=classes, soft=soft, extras=extras)

    def prepare(self, dataset: Dataset) -> _State:
        if _CODES not in dataset.extras:
            raise ValueError("Annotators needs extras={'votes': ...}, a table [row, source].")
        return self._inner.prepare(_by_plurality(dataset)), dataset.extras[_CODES].shape[1]

    def encode(self, dataset: Dataset, state: _State) -> tuple[Dataset, object]:
        dataset, (learned, count) = self.read_labels(dataset, finds_classes=False), state
        votes = dataset.extras.get(_CODES, np.broadcast_to(np.int16(-1), (len(dataset), count)))
        if votes.shape[1] != count:
            raise ValueError(f"The votes have {votes.shape[1]} columns, but the fit had {count}.")
        rows, seen = self._inner.encode(_by_plurality(dataset), learned)
        soft = np.zeros((len(rows), len(rows.classes))) if dataset.soft is None else dataset.soft
        return replace(rows, soft=soft, extras={**rows.extras, _CODES: votes}), seen

    def decode(self, X: Floats, state: _State) -> Floats:
        return self._inner.decode(X, state[0])

    def start(self, state: _State, rng: np.random.Generator) -> Values:
        return self._inner.start(state[0], rng)

    def options(self, method: str) -> Mapping[str, object]:
        if method not in (offered := self._inner.back_ends):
            raise ValueError(
                f"method={method!r} does not suit the classifier. Use one of {offered}."
            )
        return self._inner.options(method)

    def program(self, data: Data) -> None:
        votes, c = data.extras[_CODES], data.num_classes
        # Sources that beat chance under the prior tell the classes from their permutations.
        better_than_chance = dist.Dirichlet(1 + jnp.where(jnp.eye(c), 2, 1 / (c - 1)))
        prior = better_than_chance if self.confusion is None else self.confusion
        axes = {"source": votes.shape[1], "class_": c, "vote": c}
        confusion = proportions("confusion", prior, 1, data, **axes)
        numpyro.deterministic("accuracy", jnp.trace(confusion, axis1=1, axis2=2) / c)
        log_votes = jnp.einsum("rsv,stv->rt", jax.nn.one_hot(votes, c), safe_log(confusion))
        with Amended(partial(with_evidence, log_evidence=log_votes)):
            self.classifier(data)

    @property
    def _inner(self) -> Model:
        return inner_model(self.classifier) or _Plain(self.classifier)


@dataclass(frozen=True)
class _Plain(Model):
    """A plain function as a model, which learns nothing first and takes the rows as they are."""

    function: ModelLike

    def program(self, data: Data) -> None:
        self.function(data)


def _by_plurality(dataset: Dataset) -> Dataset:
    """Give the rows as a classifier's own steps expect them: with plain labels and no votes."""
    extras = {name: x for name, x in dataset.extras.items() if name != _CODES}
    return replace(dataset, soft=None, extras=extras)
