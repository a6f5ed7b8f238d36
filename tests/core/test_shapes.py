"""The suite enforces jaxtyping's annotations, and only the suite does."""

import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import jax
import numpy as np
import pytest
from jaxtyping import Array, Float, TypeCheckError
from shape_checks import checked

import ssl_ppl
from ssl_ppl.core.contract.kernel import Statistics
from ssl_ppl.core.families.normal import residuals


def test_a_wrong_shape_is_caught_in_a_function_a_dataclass_and_a_named_tuple():
    assert residuals(np.ones((2, 5), "f4"), jax.numpy.ones((3, 2))).shape == (3, 2, 5)
    with pytest.raises(TypeCheckError, match="loc is no"):
        residuals(np.ones((2, 5), "f4"), jax.numpy.ones(2))
    data = ssl_ppl.Data.from_arrays(np.ones((4, 2)))
    with pytest.raises(TypeCheckError, match="weight is no"):
        replace(data, weight=data.weight[1:])
    with pytest.raises(TypeCheckError, match="table is no"):
        Statistics(np.ones(3), np.ones((2, 3)), None)


def test_the_axes_of_a_result_must_be_those_of_the_arguments():
    @checked
    def transposed(x: Float[Array, "row column"]) -> tuple[int, Float[Array, "row column"]]:
        return 0, x.T

    assert jax.jit(transposed)(np.ones((2, 2)))[0] == 0
    with pytest.raises(TypeCheckError, match="return is no"):
        jax.jit(transposed)(np.ones((2, 3)))


@pytest.mark.parametrize("package", ["ssl_ppl", "ssl_ppl.models", "ssl_ppl.inference"])
def test_the_hook_reaches_the_folders_that_are_mapped_into_the_package(package):
    assert type(import_module(package).__loader__).__module__.startswith("jaxtyping")


def test_outside_the_suite_nothing_is_checked():
    script = (
        "from ssl_ppl.core.families.normal import residuals as f; exit('__wrapped__' in dir(f))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
