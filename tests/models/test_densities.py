"""Every entry's log density equals the slow sum that `tests/formulas` writes from its formula."""

import pkgutil
from importlib import import_module

import formulas
import jax
import pytest
from formulas import CASES, Draw, y
from numpyro.infer.util import log_density

import ssl_ppl
from ssl_ppl import models

for group in pkgutil.iter_modules(formulas.__path__):
    import_module(f"formulas.{group.name}")


def test_every_entry_has_a_formula():
    assert {case.values[0] for case in CASES} == models.ZOO.keys()


@pytest.mark.parametrize(("name", "fields", "table", "extras", "slow_sum"), CASES)
def test_the_log_density_is_the_formula(name, fields, table, extras, slow_sum):
    model, draw = models.ZOO[name](**fields), Draw()

    @jax.jit
    def evaluate(data, values):
        total, trace = log_density(model, (data,), {}, values)
        for site in trace.values():
            if site["type"] == "sample" and not site["is_observed"]:
                assert site["fn"].shape() == values[site["name"]].shape
        return total

    with jax.enable_x64(True):
        data = model.prepared(ssl_ppl.Data.from_arrays(table, y, extras=extras))
        expected = slow_sum(draw, model, data) + draw.log_prior
        assert float(evaluate(data, draw.values)) == pytest.approx(expected, abs=1e-5)
