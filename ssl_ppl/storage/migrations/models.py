"""Migrations of models, of what they learn, and of their fits."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, add_fields, fields_of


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
        for fields in fields_of(manifest, tag):
            fields["prepared"] = fields.pop("encoder")
