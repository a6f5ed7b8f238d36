"""Expectation-maximisation of the posterior density (Seeger 2002, sections 2.2 and 2.4)."""

from ssl_ppl.core.runtime.arguments import require_counts
from ssl_ppl.inference.em.label_loop import fill_in_labels
from ssl_ppl.inference.em.loop import Plan
from ssl_ppl.inference.em.restarts import best_restart
from ssl_ppl.inference.em.variants import with_variants
from ssl_ppl.inference.problem import Problem, Result


def em(
    problem: Problem,
    *,
    max_iter: int | None = None,
    tol: float = 1e-5,
    restarts: int | None = None,
    **variants: object,
) -> Result:
    """Find the posterior mode, with each row's component or label as the latent variable.

    Args:
        max_iter: the most iterations of each run: by default 500, or 30 rounds with a quota.
        tol: stop when the objective changes by less than this a row. Zero runs `max_iter`.
        restarts: how many starts a mixture tries, keeping the highest mode; on large data they
            compete on a sample. The default is 1 when labels pin every component, and otherwise
            3: under a rough model a higher mode far from the labels is usually a worse classifier.
            In a subspace, a further run from the labels wins if it explains them clearly better.
        variants: options such as `keep=2` or `e_anneal=5`, which compose. See docs/em.md.
    """
    program = problem.program
    if "loss" in program.pool_terms.values():
        raise ValueError(
            "This program ends in a loss, not a likelihood, so it has no posterior over labels "
            "for an E-step to fill in. Use method='map'."
        )
    if program.mixture is None and not program.is_diagnostic:
        raise ValueError("EM has no latent variable in this program. Use method='map'.")
    plan = with_variants(Plan(tol=tol, restarts=restarts), program, variants)
    if max_iter is not None:
        require_counts(max_iter=max_iter)
        plan = plan._replace(max_iter=max_iter)
    search = plan.search or (fill_in_labels if program.is_diagnostic else best_restart)
    return search(problem, plan).finish(plan)
