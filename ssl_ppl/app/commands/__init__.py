"""What the commands do. Each returns its result in words, and as data for `--json`."""

from ssl_ppl.app.commands.actions import compare, fit, models, predict
from ssl_ppl.app.commands.inputs import Source
from ssl_ppl.app.commands.suggestions import suggest

__all__ = ["Source", "compare", "fit", "models", "predict", "suggest"]
