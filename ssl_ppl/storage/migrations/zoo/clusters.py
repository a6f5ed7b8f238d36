"""Migrations of the entries that build on clusters, curves and experts."""

from collections.abc import Iterator

import numpy as np

from ssl_ppl.storage.migrations.editing import (
    Arrays,
    Fields,
    Manifest,
    add_fields,
    appended,
    fields_of,
    referred,
)


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    mixture = {"inputs": "plugin", "weights": None, "loc": None, "covariance": None}
    for name in ("cluster-then-label", "local-experts", "mixture-metric"):
        add_fields(manifest, f"model.{name}", **mixture)
    add_fields(manifest, "model.mixture-metric", straight=0.0, relevance=1.0)
    add_fields(manifest, "model.gtm-mixture", variation=None, pure=True)
    add_fields(manifest, "state.clusters", state=None, start=None)
    for encoder in fields_of(manifest, "encoder"):
        if referred(manifest, encoder["state"], "state.regions"):
            referred(manifest, encoder["program_state"], "tuple")["items"].append(None)
    for fit, encoder, paths in neighbour_rules(manifest, "state.paths"):
        clusters = referred(manifest, paths["clusters"], "state.clusters")
        mode = [clusters[name] for name in ("weights", "loc", "precision")]
        encoder["program_state"] = [paths["examples"], mode, None]
        widen(manifest, arrays, fit, 0, arrays[paths["examples"]["array"]].shape[1])


def neighbour_rules(manifest: Manifest, tag: str) -> Iterator[tuple[Fields, Fields, Fields]]:
    """Each fit whose voters a metric of this tag finds, with its encoder and that metric."""
    for fit in fields_of(manifest, "posterior"):
        encoder = referred(manifest, fit["prepared"], "encoder")
        voters = referred(manifest, encoder["state"], "state.voters")
        if metric := referred(manifest, voters.get("distances"), tag):
            yield fit, encoder, metric


def widen(manifest: Manifest, arrays: Arrays, fit: Fields, a_voter: int, a_row: int) -> None:
    """Give a neighbour rule's encoded rows each voter's place, and details for a voter and a row.

    They are all zero, since the settings of an earlier fit give them no weight.
    """
    summary = referred(manifest, fit["prepared"], "encoder")["summary"]
    moments = referred(manifest, summary, "dataset.summary")
    sample = referred(manifest, fit["sample"], "dataset")
    for fields, name, value in (sample, "X", 0), (moments, "mean", 0), (moments, "scale", 1):
        old = arrays[fields[name]["array"]]
        more = np.full((*old.shape[:-1], old.shape[-1] * (1 + a_voter) + a_row), value, old.dtype)
        fields[name] = appended(arrays, np.concatenate([old, more], -1))
