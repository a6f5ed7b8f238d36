"""`python -m ssl_ppl` is `ssl-ppl`."""

from ssl_ppl.app.cli import app

app(prog_name="ssl-ppl")
