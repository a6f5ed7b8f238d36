"""`numpyro.param` sites, which are point estimates.

To an optimiser, each array of a parameter is a latent site with a flat prior. Before a back end
draws from the posterior of the other sites, the parameters are `Held` at their estimates.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, random
from jax.typing import ArrayLike
from jaxtyping import PyTree
from numpyro.distributions import Distribution, constraints
from numpyro.primitives import Message, Messenger


class Point(Distribution):
    """The flat prior of a parameter. Its mean is the program's starting value."""

    pytree_data_fields = ("start", "_support")

    def __init__(self, start: Array, support: constraints.Constraint) -> None:
        self.start = start
        self._support = constraints.independent(support, start.ndim - support.event_dim)
        super().__init__(event_shape=start.shape, validate_args=False)

    def log_prob(self, value: Array) -> Array:
        return jnp.zeros(())

    @property
    def support(self) -> constraints.Constraint:
        return self._support

    @property
    def mean(self) -> Array:
        return self.start

    @property
    def variance(self) -> Array:
        return jnp.zeros(self.event_shape)


class AsSites(Messenger):
    """Give parameters the values that `choose` picks, and note them as sites of NumPyro's trace.

    A parameter that is a tree of arrays, as a network's is, has a site for each array.
    """

    def __init__(self, choose: Callable[[str, Distribution], ArrayLike | None]) -> None:
        super().__init__()
        self.choose = choose
        self.sites: dict[str, Message] = {}
        self.trees: dict[str, PyTree] = {}  #: each parameter's value, as the program gets it
        #: Whether the program went on without a value, as `numpyro.module` does when it asks for a
        #: parameter before it has declared one. It must then run again.
        self.was_early = False

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def process_message(self, message: Message) -> None:
        if message["value"] is not None:
            return
        if message["type"] == "prng_key":  # A network asks for one, to draw its starting values.
            message["value"] = random.key(0)
        if message["type"] != "param":
            return
        if (name := message["name"]) not in self.trees:
            if (start := message["fn"](*message["args"], **message["kwargs"])) is None:
                self.was_early = True
                return
            support = message["kwargs"].get("constraint", constraints.real)
            self.trees[name] = jax.tree.map_with_path(partial(self._site, name, support), start)
        message["value"] = self.trees[name]

    def _site(
        self, name: str, support: constraints.Constraint, path: tuple[object, ...], start: ArrayLike
    ) -> ArrayLike:
        name += "".join(f".{jax.tree_util.keystr((key,), simple=True)}" for key in path)
        prior = Point(jnp.asarray(start, jnp.result_type(float)), support)
        chosen = self.choose(name, prior)
        self.sites[name] = {
            "type": "sample",
            "fn": prior,
            "value": prior.start if chosen is None else chosen,
            "is_observed": False,
            "scale": None,
            "cond_indep_stack": [],
            "infer": {"strength": False} if path else {},
        }
        return self.sites[name]["value"]


class Held(Messenger):
    """A program in which some sites and parameters are constants, and no longer appear."""

    def __init__(self, fn: Callable[..., None], values: Mapping[str, PyTree]) -> None:
        super().__init__(fn)
        self.values = values

    def process_message(self, message: Message) -> None:
        if message["type"] in ("sample", "param") and message["name"] in self.values:
            message.update(value=jax.tree.map(jnp.asarray, self.values[message["name"]]), stop=True)
