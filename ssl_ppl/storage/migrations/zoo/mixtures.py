"""Migrations of the mixtures and their densities."""

from typing import Any

from ssl_ppl.storage.migrations.editing import Arrays, Manifest, fields_of


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    """The name "factor-analyser" stood for components with noise variances of their own."""
    holders = [entry["fields"] for entry in manifest["objects"] if "family" in entry["fields"]]
    places = [(fields, "family") for fields in holders]
    for product in fields_of(manifest, "family.product"):
        places += [(_items(manifest, pair), 1) for pair in _items(manifest, product["groups"])]
    if named := [(holder, key) for holder, key in places if holder[key] == "factor-analyser"]:
        _renumber(manifest)
        own = {"rank": 4, "noise": "diag", "loc": None, "loadings": None, "variance": None}
        manifest["objects"].insert(0, {"type": "family.factor-analyser", "fields": own})
        for holder, key in named:
            holder[key] = {"object": 0}


def _items(manifest: Manifest, node: Any) -> Any:
    """The items of a list, or of the tuple to which the node refers."""
    if isinstance(node, list):
        return node
    return manifest["objects"][node["object"]]["fields"]["items"] if "object" in node else []


def _renumber(node: Any) -> None:
    """Make room for a first object, because each may refer only to those before it."""
    if isinstance(node, dict) and node.keys() == {"object"}:
        node["object"] += 1
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _renumber(child)
