"""Migrations of the conditional priors."""

from functools import partial

from ssl_ppl.storage.migrations.editing import (
    Arrays,
    Fields,
    Manifest,
    add_fields,
    entry_of,
    fields_of,
)


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    add_fields(manifest, "state.space", tails=None)
    add_fields(manifest, "model.cluster-kernel", inputs="plugin")
    add_fields(manifest, "model.fisher-kernel", inputs="plugin", by_site=False, relevance=None)
    add_fields(manifest, "state.fisher-scores", widths=[])
    for entry in manifest["objects"]:
        if entry["type"] == "function.shared-components":
            fields = {"strength": None, "linear_strength": 0.0, "softness": 1.0}
            entry.update(type="conditional.shared-components", fields=fields)
    for encoder in fields_of(manifest, "encoder"):
        _name_the_input_density(manifest, encoder)


def _name_the_input_density(manifest: Manifest, encoder: Fields) -> None:
    """Turn an `InputDependent`'s pair of a fit and a dictionary into an `InputDensity`."""
    entry = partial(entry_of, manifest)
    pair = entry(encoder["state"])
    items = pair["fields"]["items"] if pair["type"] == "tuple" else []
    if [entry(item)["type"] for item in items] == ["state.inputs", "dict"]:
        pair.update(type="state.input-density", fields={"fitted": items[0], "state": items[1]})
    if pair["type"] != "state.input-density":
        return
    encoder["state"] = [encoder["state"], None]
    moments = entry(encoder["summary"])["fields"]
    for node in pair["fields"]["state"], encoder["program_state"]:
        fields = entry(node)["fields"]
        state = dict(zip(fields["keys"], fields["values"], strict=True))
        # The input model saw the program's own summary, unless its rows were coded.
        state.setdefault("summary", state.pop("coded inputs", [moments["mean"], moments["scale"]]))
        fields.update(keys=list(state), values=list(state.values()))
