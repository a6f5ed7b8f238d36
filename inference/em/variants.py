"""Which variants of EM a program can take, and the one that acts before the program is built."""

import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ssl_ppl.core.contract.kernel import Mixture
from ssl_ppl.core.contract.selection import SelectedMixture
from ssl_ppl.core.families.product import ProductFamily
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.rows.dataset import POOL_SAMPLE, Dataset
from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.em.conjugate import conjugate_sites
from ssl_ppl.inference.em.e_step import keeps_statistics
from ssl_ppl.inference.em.m_step import FORMS, spread_sites

_COUNTS = ("m_steps", "keep", "shares", "split_merge", "stages")
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "e_anneal": ("a temperature above 1", lambda x: 1 < x < 1e30),
    "m_anneal": ("a probability above 0", lambda x: 0 < x <= 1),
    "admit": ("a share between 0 and 1", lambda x: 0 < x < 1),
    "pool_split": ("a share between 0 and 1", lambda x: 0 < x < 1),
    "unlabeled_weight": ("zero or more", lambda x: 0 <= x < 1e30),
}
_STAGED = ("e_anneal", "m_anneal", "admit", "broaden")
_OF_MIXTURES = (
    "shares",
    "m_anneal",
    "broaden",
    "split_merge",
    "latent_labels",
    "conditional",
    "co_teach",
)
_OF_DIAGNOSTIC = ("quota", "pool_split")
#: (an option, those that it does not go with, why)
_CLASHES = (
    ("hard", ("keep",), "hard=True is keep=1"),
    ("shares", ("co_teach",), "each has its own way of taking turns"),
    ("conditional", ("co_teach",), "co-EM has no objective to condition"),
    ("quota", ("hard", "keep", *_STAGED), "a quota is its own schedule of hard labels"),
)


def require_applicable(program: Program, options: Mapping[str, Any]) -> None:
    """Refuse, in words, a program that EM cannot fit or an option that makes no sense for it."""
    if "loss" in program.pool_terms.values():
        raise ValueError(
            "This program ends in a loss, not a likelihood, so it has no posterior over labels "
            "for an E-step to fill in. Use method='map'."
        )
    if program.mixture is None and not program.is_diagnostic:
        raise ValueError("EM has no latent variable in this program. Use method='map'.")
    asked = {name: x for name, x in options.items() if x is not None and x is not False}
    _require_valid(asked)
    for name, reason in _obstacles(program, asked):
        if name in asked:
            raise ValueError(f"{name}= {reason}.")


def split_pool(dataset: Dataset, share: float | None) -> tuple[Dataset, Dataset | None]:
    """The table for the prior, and a bounded one for the latent labels. Both have the labels."""
    if share is None:
        return dataset, None
    _require_valid({"pool_split": share})
    pool = np.random.default_rng(0).permutation(np.flatnonzero(dataset.y < 0))
    latent, for_prior = np.split(pool, [round(share * len(pool))])
    rest, _ = dataset.without(for_prior).without_weightless()
    return dataset.without(latent), rest.sample(POOL_SAMPLE, keep_labelled=True)[0]


def _require_valid(asked: Mapping[str, Any]) -> None:
    require_counts(**{name: asked[name] for name in _COUNTS if name in asked})
    for name, (what, holds) in _RANGES.items():
        if name in asked and not (isinstance(asked[name], numbers.Real) and holds(asked[name])):
            raise ValueError(f"{name} must be {what}, not {asked[name]!r}.")
    forms = asked.get("broaden", ())
    if not isinstance(forms, list | tuple) or any(form not in FORMS for form in forms):
        raise ValueError(f"broaden must be a list of forms among {list(FORMS)}, not {forms!r}.")


def _obstacles(program: Program, asked: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Options that would be refused, each with the rest of the sentence."""
    for name, others, why in _CLASHES:
        yield from ((name, f"does not go with {o}=: {why}") for o in others if o in asked)
    if not asked.keys() & {"e_anneal", "m_anneal", "admit"}:
        yield "stages", "counts the stages of e_anneal=, m_anneal= or admit=, and none is given"
    if program.mixture is None:
        for name in _OF_MIXTURES:
            yield name, "applies to mixtures, and this program is diagnostic"
        return
    for name in _OF_DIAGNOSTIC:
        yield name, "applies to diagnostic programs, and this one is a mixture"
    if len(conjugate_sites(program)) == len(program.sites) and "conditional" not in asked:
        yield "m_steps", "shortens a numerical M-step, and every site here has a closed form"
    if not spread_sites(program):
        yield "broaden", "needs Gaussian components whose variances or covariances are sites"
    yield from _lacks(program.mixture)


def _lacks(mixture: Mixture) -> Iterator[tuple[str, str]]:
    if not (isinstance(mixture.family, ProductFamily) and len(mixture.family.parts) > 1):
        yield "co_teach", "needs components that are a product over two or more views"
    if not keeps_statistics(mixture.family):
        for name in ("shares", "co_teach"):
            yield name, "keeps sufficient statistics between steps, and these components have none"
    if isinstance(mixture, SelectedMixture):
        for name in ("latent_labels", "conditional"):
            yield name, "needs labels that are missing at random"
    if mixture.table is None:
        yield "latent_labels", "needs a table P(t | k); without one, the component is the label"
    if mixture.weights.size < 3:
        yield "split_merge", "needs three components or more: two to merge, and one to split"
