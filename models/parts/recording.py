"""See the sites of a program that runs inside another."""

from typing import Any

from numpyro.primitives import Messenger

from ssl_ppl.models.parts import Values


class Recorder(Messenger):
    """Records the values of sites, under the names that they have inside any enclosing scope."""

    def __enter__(self) -> Recorder:
        self.sites: dict[str, dict[str, Any]] = {}
        super().__enter__()
        return self

    def process_message(self, msg: dict[str, Any]) -> None:
        if "name" in msg:
            self.sites[msg["name"]] = msg

    @property
    def values(self) -> Values:
        return {name: site["value"] for name, site in self.sites.items()}
