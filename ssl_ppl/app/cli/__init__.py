"""The command line."""

from ssl_ppl.app.cli.commands import app as app
