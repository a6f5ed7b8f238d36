"""Turn an error in a user's program into a message that says where it is and how to mend it."""

import linecache
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jax

from ssl_ppl.core.rows.data import Data
from ssl_ppl.core.runtime.snapshot import LIBRARIES

_NOT_THE_USERS = {*LIBRARIES, "jaxtyping", "beartype"}
_MISTAKES = (TypeError, ValueError, LookupError, AttributeError, AssertionError)


@contextmanager
def explained(data: Data, sites: Iterable[str]) -> Iterator[None]:
    """Explain an error of a run on `data`. By then, `sites` holds the names that it reached."""
    try:
        yield
    except _MISTAKES as error:
        text = str(error).strip().partition("\n")[0]
        if (line := _users_line(error)) is not None:
            reached = list(sites)
            place = f"after the site '{reached[-1]}'" if reached else "before its first site"
            advised = _advised(error, text, line, data)
            if advised != text or isinstance(error, TypeError | ValueError | IndexError):
                raise ValueError(f"{advised}\nThe program stopped {place}, {line}") from error
        if isinstance(error, TypeError) and "positional argument" in text:
            raise ValueError(
                f"A program takes one argument, data, but {text}. Read the rows from data.X and "
                "other arrays from data.extras; the observation site takes care of the labels."
            ) from error
        raise


def _users_line(error: Exception) -> str | None:
    """Quote the last line that ran in the program's own module, if the error passed through one."""
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
    ]
    if not frames:
        return None
    frame, number = [each for each in frames if each[0].f_globals is frames[0][0].f_globals][-1]
    file = frame.f_code.co_filename
    code = linecache.getline(file, number).strip()
    return f"in line {number} of {Path(file).name}" + (f": {code}" if code else ".")


def _advised(error: Exception, text: str, line: str, data: Data) -> str:
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return (
            "The program uses NumPy, a Boolean index or Python control flow on traced arrays; use "
            f"jax.numpy, and jnp.where in place of a mask or an if. ({text})"
        )
    if isinstance(error, KeyError) and ("extras" in line or line.endswith(".")):
        return (
            f"There is no {text}; data.extras has {list(data.extras)}. Pass an array with one "
            f"entry a row as extras={{{text}: ...}}."
        )
    if "unique names" in text:
        return f"Two sites have one name. Rename one, or use handlers.scope. ({text})"
    if "Indexer must have integer" in text:
        return f"An index must have whole numbers. Convert it with .astype(int). ({text})"
    if "broadcast" in text.lower() or "dot_general" in text:
        return (
            f"Shapes do not fit together: {text.rstrip('.')}. The program sees {data.num_rows} "
            f"rows of {data.num_features} columns here, and other numbers of rows later. So pass "
            "any array with one entry a row in extras=, and add a component axis with [:, None]."
        )
    return text
