"""The command line. See docs/command-line.md.

`commands` and `options` declare it, and import nothing heavy, so that help comes at once. A command
loads Polars when it starts, and JAX only once its inputs have proved sound.
"""

from ssl_ppl.app.cli.commands import app as app
