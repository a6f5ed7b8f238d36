"""The saved forms of Python's values and of other libraries', each by its public parts."""

import datetime
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray
from scipy import sparse

from ssl_ppl.storage.forms import Form, attributes


def _plain(
    cls: type,
    fields: str,
    split: Callable[[Any], list[object]],
    join: Callable[..., object] | None = None,
) -> Form:
    return Form(cls, tuple(fields.split()), split, join or cls, is_container=True)


def _object_array(shape: list[int], items: list[object]) -> NDArray[np.object_]:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _jax_array(array: NDArray[np.generic], is_weak: bool) -> jax.Array:
    if is_weak and not array.ndim:
        return jnp.asarray(array.item())
    with jax.enable_x64(True):
        return jnp.asarray(array)


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _iso(cls: type[datetime.date]) -> Form:
    return _plain(cls, "iso", lambda moment: [moment.isoformat()], cls.fromisoformat)


_VALUES = {
    "float": _plain(float, "text", lambda number: [repr(number)]),  # JSON has no NaN or infinity.
    "bytes": _plain(bytes, "hex", lambda data: [data.hex()], bytes.fromhex),
    "tuple": _plain(tuple, "items", lambda items: [list(items)]),
    "dict": _plain(
        dict,
        "keys values",
        lambda mapping: [list(mapping), list(mapping.values())],
        lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    "slice": _plain(slice, "start stop step", lambda s: [s.start, s.stop, s.step]),
    "range": _plain(range, "start stop step", lambda r: [r.start, r.stop, r.step]),
    "date": _iso(datetime.date),
    "datetime": _iso(datetime.datetime),
    "scalar": _plain(np.generic, "array", lambda x: [np.asarray(x)], lambda array: array[()]),
    "object-array": _plain(
        np.ndarray, "shape items", lambda x: [list(x.shape), x.ravel().tolist()], _object_array
    ),
    "jax-array": _plain(
        jax.Array, "array is_weak", lambda x: [np.asarray(x), bool(x.weak_type)], _jax_array
    ),
    "csr": _plain(
        sparse.csr_array,
        "data indices indptr shape",
        lambda X: [X.data, X.indices, X.indptr, X.shape],
        lambda data, indices, indptr, shape: sparse.csr_array((data, indices, indptr), shape),
    ),
    "random-state": _plain(
        np.random.RandomState, "state", lambda rng: [rng.get_state()], _random_state
    ),
}

# Any other distribution counts as the user's own code.
_DISTRIBUTIONS = {
    "beta": attributes(dist.Beta, "concentration1", "concentration0"),
    "cauchy": attributes(dist.Cauchy, "loc", "scale"),
    "chi2": attributes(dist.Chi2, "df"),
    "dirichlet": attributes(dist.Dirichlet, "concentration"),
    "expanded": attributes(dist.ExpandedDistribution, "base_dist", "batch_shape"),
    "exponential": attributes(dist.Exponential, "rate"),
    "folded": attributes(dist.FoldedDistribution, "base_dist"),
    "gamma": attributes(dist.Gamma, "concentration", "rate"),
    "gumbel": attributes(dist.Gumbel, "loc", "scale"),
    "half-cauchy": attributes(dist.HalfCauchy, "scale"),
    "half-normal": attributes(dist.HalfNormal, "scale"),
    "independent": attributes(dist.Independent, "base_dist", "reinterpreted_batch_ndims"),
    "inverse-gamma": attributes(dist.InverseGamma, "concentration", "rate"),
    "inverse-wishart": attributes(dist.InverseWishart, "concentration", "scale_tril"),
    "inverse-wishart-cholesky": attributes(
        dist.InverseWishartCholesky, "concentration", "scale_tril"
    ),
    "kumaraswamy": attributes(dist.Kumaraswamy, "concentration1", "concentration0"),
    "laplace": attributes(dist.Laplace, "loc", "scale"),
    "left-truncated": attributes(dist.LeftTruncatedDistribution, "base_dist", "low"),
    "lkj": attributes(dist.LKJ, "dimension", "concentration", "sample_method"),
    "lkj-cholesky": attributes(dist.LKJCholesky, "dimension", "concentration", "sample_method"),
    "log-normal": attributes(dist.LogNormal, "loc", "scale"),
    "log-uniform": attributes(dist.LogUniform, "low", "high"),
    "logistic": attributes(dist.Logistic, "loc", "scale"),
    "multivariate-normal": attributes(dist.MultivariateNormal, "loc", "scale_tril"),
    "multivariate-student-t": attributes(dist.MultivariateStudentT, "df", "loc", "scale_tril"),
    "normal": attributes(dist.Normal, "loc", "scale"),
    "pareto": attributes(dist.Pareto, "scale", "alpha"),
    "right-truncated": attributes(dist.RightTruncatedDistribution, "base_dist", "high"),
    "student-t": attributes(dist.StudentT, "df", "loc", "scale"),
    "truncated": attributes(dist.TwoSidedTruncatedDistribution, "base_dist", "low", "high"),
    "uniform": attributes(dist.Uniform, "low", "high"),
    "weibull": attributes(dist.Weibull, "scale", "concentration"),
    "wishart": attributes(dist.Wishart, "concentration", "scale_tril"),
    "wishart-cholesky": attributes(dist.WishartCholesky, "concentration", "scale_tril"),
}


@cache
def foreign_forms() -> dict[str, Form]:
    import pandas as pd  # A fit that is never saved does without it.

    return {
        **_VALUES,
        **{f"numpyro.{tag}": form for tag, form in _DISTRIBUTIONS.items()},
        "pandas.na": _plain(type(pd.NA), "", lambda _: [], lambda: pd.NA),
        "pandas.timestamp": _iso(pd.Timestamp),
        "pandas.index": _plain(pd.Index, "values", lambda index: [index.to_numpy()]),
        "pandas.series": _plain(
            pd.Series, "values index", lambda series: [series.to_numpy(), series.index.to_numpy()]
        ),
    }
