"""What every variant of EM has: an option, a check, and an effect on the parts of the loop."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ssl_ppl.core.contract.kernel import Mixture, SelectedMixture
from ssl_ppl.core.programs.program import Program
from ssl_ppl.inference.em.loop import Plan, Stage


@dataclass(frozen=True)
class Variant(ABC):
    """One option of `method="em"`. A subclass overrides those of the effects that it has."""

    option: str  #: its name in `VARIANTS`
    value: Any  #: as the user gave it
    program: Program
    options: Mapping[str, Any]  #: of all the variants that were asked for

    @staticmethod
    def is_asked(value: object) -> bool:
        return value is not None and value is not False

    @abstractmethod
    def check(self) -> None:
        """Refuse a bad value, a program that the variant does not suit, or a clash of options."""

    def in_every_stage(self, stage: Stage) -> Stage:
        """Change how every iteration goes."""
        return stage

    @property
    def num_early_stages(self) -> int:
        """How many stages the variant needs before the last."""
        return 0

    def in_early_stage(self, stage: Stage, index: int, count: int) -> Stage:
        """Change stage `index` of the `count` that lead up to the last."""
        return stage

    def in_plan(self, plan: Plan) -> Plan:
        """Change the search that makes the runs."""
        return plan

    def require(self, holds: object, reason: str) -> None:
        if not holds:
            raise ValueError(f"{self.option}= {reason}.")

    def require_without(self, *others: str, why: str) -> None:
        for other in others:
            self.require(other not in self.options, f"does not go with {other}=: {why}")

    def require_mixture(self) -> Mixture:
        self.require(self.program.mixture, "applies to mixtures, and this program is diagnostic")
        assert self.program.mixture is not None
        return self.program.mixture

    def require_labels_missing_at_random(self) -> None:
        is_selected = isinstance(self.require_mixture(), SelectedMixture)
        self.require(not is_selected, "needs labels that are missing at random")
        self.require_given_labels()

    def require_given_labels(self) -> None:
        self.require(not self.program.has_own_labels, "does not go with a program's own log_label")

    def require_diagnostic(self) -> None:
        reason = "applies to diagnostic programs, and this one is a mixture"
        self.require(self.program.is_diagnostic, reason)


class Switch(Variant):
    """A variant whose option is true or false."""

    @staticmethod
    def is_asked(value: object) -> bool:
        return bool(value)


def require_number(option: str, value: object, what: str, holds: Callable[[float], bool]) -> float:
    if not (isinstance(value, numbers.Real) and holds(float(value))):
        raise ValueError(f"{option} must be {what}, not {value!r}.")
    return float(value)
