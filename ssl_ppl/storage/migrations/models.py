"""Migrations of models, of what they learn, and of their fits."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, add_fields, fields_of, rename_field


def to_version_2(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "dataset", target=None)
    add_fields(manifest, "encoder", target_summary=None)
    add_fields(manifest, "result", statistics=None)
    add_fields(manifest, "state.radial-basis", least_width=0)


def to_version_3(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "ensemble", known_proportions=None)
    add_fields(manifest, "ensemble.notes", failures=[])
    add_fields(manifest, "encoder", fences=None)


def to_version_4(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "dataset", seed=0)
    for tag in ("posterior", "posterior.regression", "state.inputs"):
        rename_field(manifest, tag, "encoder", "prepared")
    rename_field(manifest, "state.principal", "space", "scaler")
    add_fields(manifest, "state.radial-basis", length_scale=None, projection=None)
    for entry in manifest["objects"]:
        if entry["type"] == "state.nystroem":  # It held a radial basis, and fixed its length scale.
            radial = manifest["objects"][entry["fields"].pop("distances")["object"]]
            entry.update(type=radial["type"], fields=radial["fields"] | entry["fields"])
    rename_field(manifest, "ensemble", "notes", "findings")


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    for fields in fields_of(manifest, "result"):  # Any fit with statistics may be a partial one.
        is_by_em = fields["statistics"] is not None
        fields.update(log_ratios=None, seconds=None, has_earlier_batches=is_by_em)
