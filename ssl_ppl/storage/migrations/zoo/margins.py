"""Migrations of the entries with margins and penalties on the pool."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, add_fields, fields_of


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "model.null-category", pool_weight=None)
    for fields in fields_of(manifest, "model.restricted-bayes"):  # It had windows or clusters.
        share = 0.0 if fields["num_components"] is None else 1.0
        fields.update(cluster_share=share, input_model=None, inputs="plugin")
