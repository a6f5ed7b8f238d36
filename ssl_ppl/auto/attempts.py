"""Run several fits, of which some may fail without the others being lost."""

import warnings
from collections.abc import Callable


class Attempts:
    """Collects the failures among several fits, to report them together."""

    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}  #: why each attempt failed, by its name
        self.latest: str | None = None  #: the reason, if the latest attempt failed
        self._first_error: Exception | None = None
        self._has_success = False

    def make[T](self, name: str, fit: Callable[..., T], *arguments: object) -> T | None:
        """Return the result of `fit`. If it fails, keep the reason and return None."""
        try:
            result = fit(*arguments)
        except Exception as error:  # A user's program may raise anything.
            self.reasons[name] = self.latest = f"{type(error).__name__}: {error}"
            self._first_error = self._first_error or error
            return None
        self.latest, self._has_success = None, True
        return result

    def report(self, needs_one: bool = True) -> None:
        """Warn of the failures, or raise the first if one success was needed and none came."""
        if self._first_error is None:
            return
        message = "\n".join(f"{name} failed with {why}" for name, why in self.reasons.items())
        if needs_one and not self._has_success:
            self._first_error.add_note(message)
            raise self._first_error
        warnings.warn(message, stacklevel=3)
