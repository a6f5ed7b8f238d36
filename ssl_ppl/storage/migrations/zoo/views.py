"""Migrations of the entries with views."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, add_fields, fields_of


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "state.stumps", weights=None)
    add_fields(manifest, "model.co-boost", num_rounds=30, rules_a_round=32, norm=1)
    for fields in fields_of(manifest, "model.co-boost"):
        if fields["strength"] is None:
            fields["strength"] = 1.0
