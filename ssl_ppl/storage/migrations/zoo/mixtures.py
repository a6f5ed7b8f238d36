"""Migrations of the mixtures and their densities."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    pass
