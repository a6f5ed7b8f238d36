"""The variants of EM, one class for each option. docs/em.md says what they are for."""

from collections.abc import Mapping

from ssl_ppl.core.programs.program import Program
from ssl_ppl.inference.em.loop import Plan
from ssl_ppl.inference.em.variants import assignment, objective, schedule, search, turns
from ssl_ppl.inference.em.variants.base import Variant

#: They take effect in this order, so a variant that wraps a part follows those that replace it.
VARIANTS: dict[str, type[Variant]] = {
    "m_steps": turns.Generalised,
    "keep": assignment.Variational,
    "hard": assignment.HardAssignment,
    "shares": turns.Sequential,
    "unlabeled_weight": objective.WeightedPool,
    "latent_labels": assignment.LatentLabels,
    "conditional": objective.ConditionalLikelihood,
    "co_teach": turns.CoTeaching,
    "e_anneal": schedule.EStepAnnealing,
    "m_anneal": schedule.MStepAnnealing,
    "admit": schedule.Robust,
    "broaden": schedule.BroaderFamilies,
    "stages": schedule.StageCount,
    "split_merge": search.SplitAndMerge,
    "quota": search.Quota,
    "pool_split": objective.SplitPool,
}


def with_variants(plan: Plan, program: Program, options: Mapping[str, object]) -> Plan:
    """Turn the plan of plain EM into the one that `options` ask for, or refuse them in words."""
    asked = {
        name: options[name] for name, kind in VARIANTS.items() if kind.is_asked(options.get(name))
    }
    variants = [VARIANTS[name](name, value, program, asked) for name, value in asked.items()]
    (last,) = plan.stages
    for variant in variants:
        variant.check()
        last = variant.in_every_stage(last)
    count = max((variant.num_early_stages for variant in variants), default=0)
    early = [last] * count
    for variant in variants:
        early = [variant.in_early_stage(stage, index, count) for index, stage in enumerate(early)]
        plan = variant.in_plan(plan)
    return plan._replace(stages=[*early, last])
