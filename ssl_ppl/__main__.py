"""`python -m ssl_ppl` is `ssl-ppl`."""

from ssl_ppl.cli import app

app(prog_name="ssl-ppl")
