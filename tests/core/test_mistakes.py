"""A bad program gets a message with its place and a remedy, from `fit` as from `check`."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from cases import blobs, normal

import ssl_ppl

X, Y, _ = blobs(90, classes=2)
BATCH, EVEN = np.arange(90) % 3, np.array([0.5, 0.5])


def shifted(data, offset, scale=1.0):
    components = dist.Normal(normal("loc", 2, 2) + offset, scale).to_event(1)
    ssl_ppl.observe_mixture(data, EVEN, components)


def numpy_on_a_site(data):
    shifted(data, np.exp(normal("shift", 2)))


def array_from_outside(data):
    offset = normal("shift", 3, 2)[BATCH]
    ssl_ppl.observe_joint(data, -jnp.square(data.X - offset))


def absent_extra(data):
    shifted(data, normal("shift", 3, 2)[data.extras["plate"]][:, None])


def no_component_axis(data):
    shifted(data, normal("shift", 3, 2)[data.extras["batch"]])


def too_few_groups(data):
    shifted(data, normal("shift", 2, 2)[data.extras["batch"]][:, None])


def transposed(data):
    ssl_ppl.observe_joint(data, normal("w", 2, 2) @ data.X.T)


def centred_on_the_batch(data):
    shifted(data, (normal("shift", 2) * data.X + data.X.mean(0))[:, None])


def weights_that_do_not_add_up(data):
    weights = jnp.exp(normal("log_weights", 3, 2))[data.extras["batch"]]
    ssl_ppl.observe_mixture(data, weights, dist.Normal(normal("loc", 2, 2)).to_event(1))


def negative_scale(data):
    scale = numpyro.sample("scale", dist.Normal(-3.0, 1.0))
    shifted(data, normal("shift", 3, 2)[data.extras["batch"]][:, None], scale)


def bad_prior(data):
    ssl_ppl.observe_labels(data, data.X @ normal("w", 2, scale=-1.0))


def root_of_zero(data):
    w = normal("w", 2)
    ssl_ppl.observe_labels(data, data.X @ (w + jnp.sqrt(0 * w)))


def one_name_twice(data):
    shifted(data, normal("loc", 2))


def stock_signature(X, y):
    numpyro.sample("y", dist.Bernoulli(logits=X @ normal("w", 2)), obs=y)


MESSAGES = {
    numpy_on_a_site: r"(?s)use jax.numpy.*site 'shift', in line \d+ of test_mistakes.py: shifted",
    array_from_outside: r"(?s)Shapes do not fit.*in extras=.*after the site 'shift'",
    absent_extra: r"(?s)no 'plate'; data.extras has \['batch'\].*extras=\{'plate'",
    no_component_axis: r"(?s)component axis with \[:, None\].*after the site 'loc'",
    too_few_groups: r"extras\['batch'\] holds 2.*Number the groups from 0",
    transposed: r"(?s)log_joint must have shape.*rows by components.*site 'w'",
    centred_on_the_batch: "depends on the other rows",
    weights_that_do_not_add_up: "must sum to one",
    negative_scale: r"Normal component is invalid.*scale.*LogNormal",
    bad_prior: r"prior of site 'w' is invalid.*scale",
    root_of_zero: r"site 'w' is not finite. A root",
    one_name_twice: r"Two sites have one name.*loc",
    stock_signature: "takes one argument",
}


@pytest.mark.parametrize("program", MESSAGES, ids=lambda program: program.__name__)
def test_fit_and_check_say_the_same(program):
    messages = set()
    for call in (ssl_ppl.fit, ssl_ppl.check):
        with pytest.raises(ValueError, match=MESSAGES[program]) as caught:
            call(program, X, Y, extras={"batch": BATCH})
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_groups_must_be_numbered():
    with pytest.raises(ValueError, match=r"extras\['batch'\].*Number any groups"):
        ssl_ppl.fit(too_few_groups, X, Y, extras={"batch": np.array(["a", "b", "c"])[BATCH]})
