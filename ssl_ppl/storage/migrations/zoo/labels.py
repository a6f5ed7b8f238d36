"""Migrations of the entries that model how the labels came about."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, add_fields


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "model.selected-labels", num_components=None, table=None)
