"""The base of the zoo's models: a program with a step that studies the pool first."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import cloudpickle
import jax
from numpyro import handlers
from numpyro.primitives import Messenger

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.memory import require_memory_for_labels
from ssl_ppl.core.moments import Summary
from ssl_ppl.core.snapshot import pickle_if_self_contained, snapshot
from ssl_ppl.core.wild_cells import Fences, tamed, within

ModelLike: TypeAlias = Callable[[Data], None]

POOL_SAMPLE = 2048
#: The back ends of a program that has no latent label or component for EM to fill in.
GRADIENT_BASED = ("map", "laplace", "svi", "nuts")


class Model(ABC):
    """A frozen dataclass whose call is a NumPyro program."""

    #: Whether the program itself needs every unlabelled row. If not, `prepare` still sees them.
    reads_pool = True
    #: Otherwise, terms on the pool see a weighted sample of this many of its rows.
    pool_rows = POOL_SAMPLE
    #: The back ends that apply. Others are refused.
    back_ends: ClassVar[tuple[str, ...]] = ("em", "map", "laplace", "svi", "nuts")
    #: Whether new rows may be longer or shorter than the training rows, as sequences are.
    takes_any_width = False
    #: Whether it takes NaN cells. If so, wild ones such as -999 reach it as missing too.
    takes_missing_cells = False
    #: Whether real targets are refused before `prepare`, which counts on classes.
    needs_classes = False
    #: The extras that only training needs.
    training_extras: ClassVar[tuple[str, ...]] = ()

    def prepare(self, dataset: Dataset) -> Any:
        """Learn, once, what the program needs of the training rows. It becomes `data.state`."""
        return {}

    def encode(self, dataset: Dataset, state: Any) -> tuple[Dataset, Any]:
        """Transform rows on the host, each by itself, in training and in prediction alike.

        Returns the rows that the program sees, and the part of `state` that it needs.
        """
        return dataset, state

    def decode(self, X: Floats, state: Any) -> Floats:
        """Rows that the program simulated, in the table's own columns."""
        return X

    def start(self, state: Any) -> Mapping[str, Any]:
        """Starting values for any sites about which `prepare` learned something."""
        return {}

    def options(self, method: str) -> Mapping[str, Any]:
        """Its own defaults for a back end's options."""
        return {}

    @abstractmethod
    def program(self, data: Data) -> None:
        """Sample the parameters and end in an observation site."""

    def __call__(self, data: Data) -> None:
        self.program(self.prepared(data) if data.state is None else data)

    def prepared(self, data: Data) -> Data:
        """`data` after `prepare` and `encode`. A call from stock NumPyro does this by itself."""
        if "source" not in vars(data):
            raise ValueError(
                f"{type(self).__name__} must study the rows before they are traced. Give fit the "
                "model itself or a NumPyro handler around it, as in handlers.condition(model, "
                "values), and not a function that calls it. Give stock NumPyro the data from "
                "model.prepared(Data.from_arrays(X, y))."
            )
        owner, prepared = vars(data).get("last_prepared", (None, None))
        if owner is not self:
            with jax.ensure_compile_time_eval(), handlers.block():
                encoder, encoded, _ = Encoder.fit(self, vars(data)["source"])
                prepared = encoder.pack(encoded, data.rows.dtype)
            vars(data)["last_prepared"] = self, prepared
        return prepared


def inner_model(model: object) -> Model | None:
    """The `Model` that this is, or that NumPyro's handlers wrap. A plain function has none."""
    while isinstance(model, Messenger):
        model = model.fn
    return model if isinstance(model, Model) else None


@dataclass(frozen=True, eq=False)
class Encoder:
    """All that a model learned of the training pool, to turn any rows into its `Data`."""

    model: ModelLike
    state: Any
    program_state: Any
    summary: Summary
    target_summary: Summary | None = None
    fences: Fences | None = None  #: beyond which a cell counts as missing

    @classmethod
    def fit(cls, model: ModelLike, dataset: Dataset) -> tuple["Encoder", Dataset, Indices | None]:
        """The encoder, the training rows that the program needs, and their positions if not all."""
        if (inner := inner_model(model)) is None:
            summary = tamed(dataset)[0].summary  # A plain function gets the rows as they are.
            return cls(model, None, None, summary, dataset.target_summary), dataset, None
        if inner.needs_classes and dataset.target is not None:
            raise ValueError(f"{type(inner).__name__} needs classes; it cannot fit real targets.")
        dataset, fences = tamed(dataset) if inner.takes_missing_cells else (dataset, None)
        state, positions = inner.prepare(dataset), None
        if not inner.reads_pool:
            if (count := int((dataset.y >= 0).sum())) > POOL_SAMPLE:
                require_memory_for_labels(count, inner.encode(dataset[:1], state)[0].num_features)
            dataset, positions = dataset.sample(inner.pool_rows, keep_labelled=True)
        encoded, program_state = inner.encode(dataset, state)
        program_state = {} if program_state is None else program_state
        encoder = cls(model, state, program_state, encoded.summary, encoded.target_summary, fences)
        return encoder, encoded, positions

    @property
    def reads_pool(self) -> bool:
        return getattr(inner_model(self.model), "reads_pool", True)

    @cached_property
    def bound(self) -> "Encoder":
        """The same, with a copy of the model as it was when this was first asked for."""
        if (pickled := pickle_if_self_contained(self.model)) is not None:
            return replace(self, model=pickle.loads(pickled))
        return replace(self, model=snapshot(self.model), state=snapshot(self.state))

    def encode(self, dataset: Dataset) -> Dataset:
        inner = inner_model(self.model)
        return (
            dataset if inner is None else inner.encode(within(dataset, self.fences), self.state)[0]
        )

    def tamed(self, dataset: Dataset) -> Dataset:
        """More training rows, which may hold wild cells where those that `fit` saw had none."""
        takes_them = getattr(inner_model(self.model), "takes_missing_cells", False)
        return tamed(dataset)[0] if takes_them else dataset

    def decode(self, X: Floats) -> Floats:
        inner = inner_model(self.model)
        return X if inner is None else inner.decode(X, self.state)

    def pack(self, encoded: Dataset, dtype: Any) -> Data:
        learned = self.program_state, self.target_summary
        return Data.pack(encoded, self.summary, dtype, *learned, tiled=self.reads_pool)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle finds a function by its name, which would undo the binding of a user's code."""
        state = dict(vars(self))
        if (bound := state.pop("bound", None)) and pickle_if_self_contained(self.model) is None:
            state["bound"] = cloudpickle.dumps(bound)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "bound" in state:
            vars(self)["bound"] = pickle.loads(state["bound"])
