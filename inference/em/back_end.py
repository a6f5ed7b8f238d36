"""Expectation-maximisation of the posterior density (Seeger 2002, sections 2.2 and 2.4)."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.descent import require_bounded
from ssl_ppl.inference.em.e_step import keeps_statistics
from ssl_ppl.inference.em.label_loop import fill_in, take_turns
from ssl_ppl.inference.em.loop import STILL_CLIMBING
from ssl_ppl.inference.em.mixture_loop import climbs
from ssl_ppl.inference.em.split_merge import split_and_merge
from ssl_ppl.inference.em.stages import Rule, Stage, lead_up
from ssl_ppl.inference.em.variants import require_applicable
from ssl_ppl.inference.energy import as_draws
from ssl_ppl.inference.evidence import nested
from ssl_ppl.inference.problem import Problem, Result


def em(
    problem: Problem,
    *,
    max_iter: int | None = None,
    tol: float = 1e-5,
    restarts: int | None = None,
    m_steps: int | None = None,
    keep: int | None = None,
    hard: bool = False,
    shares: int | None = None,
    unlabeled_weight: float | None = None,
    latent_labels: bool = False,
    conditional: bool = False,
    co_teach: bool = False,
    e_anneal: float | None = None,
    m_anneal: float | None = None,
    admit: float | None = None,
    broaden: Sequence[str] | None = None,
    stages: int | None = None,
    split_merge: int | None = None,
    quota: int | Sequence[int] | None = None,
    pool_split: float | None = None,
) -> Result:
    """The posterior mode, with each row's component or label as the latent variable.

    The options from `m_steps` on are the variants of EM, and they compose: see docs/em.md.

    Args:
        max_iter: the most iterations of each run: by default 500, or 30 rounds with a quota.
        tol: stop when the objective changes by less than this a row. Zero runs `max_iter`.
        restarts: how many starts a mixture tries, keeping the highest mode; on large data they
            compete on a sample. The default is 1 when labels pin every component, and otherwise
            3: under a rough model a higher mode far from the labels is usually a worse classifier.
        m_steps: generalised EM: how many L-BFGS iterations a numerical M-step gets.
        keep: variational EM: each row keeps only this many of its best components or labels.
        hard: each row goes wholly to its best component or label.
        shares: sequential EM: an M-step follows each of this many shares of the rows.
        unlabeled_weight: how much an unlabelled row counts: by default 1, or 0 if `conditional`.
        latent_labels: in a mixture with a table, fill in the pool's labels as well.
        conditional: labelled rows count by `p(t | x)`, not by `p(x, t)`.
        co_teach: co-EM: each view of a product learns from the responsibilities of the others.
        e_anneal: the first temperature of the responsibilities, which cools to 1.
        m_anneal: the first chance that the weights and the table choose at random; it falls to 0.
        admit: robust EM: the first share of the pool, its surest rows, which grows to all.
        broaden: narrower covariances to pass through first, among "spherical", "diag" and "tied".
        stages: how many stages `e_anneal`, `m_anneal` and `admit` take; by default 10.
        split_merge: merge two components and split a third, until this many tries in a row fail.
        quota: for a diagnostic program, the robust schedule: in each round every view in turn
            gives hard labels to this many of its most confident rows of each class.
        pool_split: for a diagnostic program, the share of the pool that takes latent labels. The
            prior sees only the rest.
    """
    require_applicable(problem.program, locals())
    max_iter = (500 if quota is None else 30) if max_iter is None else max_iter
    require_counts(max_iter=max_iter)
    final = Stage(
        Rule(keep=1 if hard else keep, latent_labels=latent_labels),
        shares=shares or 1,
        co_teach=co_teach,
        conditional=conditional,
        m_steps=m_steps,
        unlabeled_weight=float(not conditional) if unlabeled_weight is None else unlabeled_weight,
    )
    schedule = [*lead_up(final, stages or 10, e_anneal, m_anneal, admit, broaden or ()), final]
    if quota is not None:
        return take_turns(problem, final, max_iter, quota)
    if problem.program.is_diagnostic:
        return fill_in(problem, schedule, max_iter, tol)

    problem.require_memory(
        10 + 2 * final.shares, "Use fewer components, or a diagonal or tied covariance."
    )
    best = climbs(problem, restarts, max_iter, tol, schedule)[0]
    if split_merge:
        best = split_and_merge(problem, best, split_merge, max_iter, tol)
    if problem.program.strengths and problem.earlier is None:  # So far they stood at their start.
        best.values = nested.solve(replace(problem, data=problem.sample), best.values).values
        best.run(best.sample, max_iter, tol)
    if problem.data is not problem.sample:
        with problem.progress_bar("EM", max_iter) as bar:
            best.run(problem.data, max_iter, tol, bar.update, problem.checkpoint.slot("all rows"))
    values = jax.device_get(best.values)
    require_bounded(problem.program, problem.data, values, best.history[-1])
    concerns = () if best.converged else (STILL_CLIMBING.format(max_iter),)
    draws = as_draws(problem.program, problem.sample, values)
    assert problem.program.mixture is not None
    result = Result(draws, concerns, np.array(best.history))
    if final.conditional or not keeps_statistics(problem.program.mixture.family):
        return result
    return replace(result, statistics=[np.array(x) for x in jax.tree.leaves(best.statistics[0])])
