"""Find out why a program's density or gradient is not finite, and say it to its author."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpyro.distributions import Distribution

from ssl_ppl.core.contract.observations import MixtureObservation, TargetObservation
from ssl_ppl.core.families import unwrap
from ssl_ppl.core.programs.tracing import Run, run_at
from ssl_ppl.inference.energy import Energy
from ssl_ppl.inference.problem import Problem
from ssl_ppl.inference.starts import prior_centre

_ROWS = 512
_SUPPORT = (
    "Give the sites that feed it priors with the right support, such as LogNormal for a scale."
)


def numerical_faults(problem: Problem) -> list[str]:
    """Run the program on some of its rows near the centre of its prior, and list what is wrong."""
    if problem.sample.num_rows > _ROWS:
        problem = problem.with_sample_of(_ROWS)
    data, values = problem.sample, prior_centre(problem, jitter=0.5).values
    energy = Energy.of(problem.program, data, jacobian=True)
    value, gradient = energy.value_and_grad(energy.vector(values))
    if np.isfinite(value) and np.isfinite(gradient).all():
        return []
    if invalid := list(_invalid_distributions(run := run_at(problem.program.model, data, values))):
        return invalid
    suspects = [name for name, x in energy.split(gradient).items() if not np.isfinite(x).all()]
    if np.isfinite(value) and not data.rows.has_missing:
        return [
            f"The gradient with respect to site '{name}' is not finite. A root or a logarithm of "
            "zero does this, even in the branch that jnp.where leaves out. Keep it above zero."
            for name in suspects
        ]
    if terms := [name for name, term in run.terms().items() if not np.isfinite(float(term))]:
        return [f"The log density of site '{name}' is not finite. {_SUPPORT}" for name in terms[:1]]
    cause = "Look for a logarithm or a root of a negative number."
    if problem.program.mixture is not None:
        cause = (
            f"A row may lie outside the support of every component that its label allows. {cause}"
        )
    if data.rows.has_missing and not (
        isinstance(run.observation, MixtureObservation) and run.observation.given
    ):
        cause = "X has missing cells, which this program must fill in or sum out by itself."
    named = suspects or list(problem.program.sites)
    return [f"The log density is not finite at the sites {named}, near the prior's centre. {cause}"]


def report(faults: Sequence[str]) -> ValueError:
    return ValueError("The program has faults:\n" + "\n".join(f"- {fault}" for fault in faults))


def _invalid_distributions(run: Run) -> Iterator[str]:
    owners = {f"The prior of site '{name}'": site["fn"] for name, site in run.latent.items()}
    if isinstance(observed := run.observation, TargetObservation):
        owners["The distribution of the targets"] = observed.distribution
    if isinstance(observed, MixtureObservation) and observed.given:
        parts = observed.given.components
        parts = [parts] if isinstance(parts, Distribution) else [part for _, part in parts]
        owners |= {f"The {type(unwrap(part)).__name__} component": part for part in parts}
    for owner, distribution in owners.items():
        try:
            unwrap(distribution).validate_args()
        except ValueError as error:
            yield f"{owner} is invalid: {error} {_SUPPORT}"
