"""Migrations of the entries that learn from related tasks."""

import numpy as np

from ssl_ppl.storage.migrations.editing import (
    Arrays,
    Manifest,
    add_fields,
    appended,
    rename_field,
)
from ssl_ppl.storage.migrations.zoo.clusters import neighbour_rules, widen


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "model.response-coaching", joint=False, shared=None, coach_noise=None)
    rename_field(manifest, "state.coached", "principal", "columns")
    add_fields(manifest, "state.coached", regression=None)
    add_fields(manifest, "model.transformation-prior", spread=1.0, smoothing=0.0)
    for fit, encoder, copies in neighbour_rules(manifest, "state.copies"):
        warps = appended(arrays, np.zeros((arrays[copies["pixels"]["array"]].shape[1], 6)))
        copies.update(warps=warps, unit=appended(arrays, np.ones(6)))
        encoder["program_state"] = warps
        widen(manifest, arrays, fit, 6, 36)
