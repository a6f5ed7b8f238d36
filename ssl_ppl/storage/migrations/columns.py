"""Migrations of the encodings of a table's columns."""

from ssl_ppl.storage.migrations.editing import Arrays, Fields, Manifest, add_fields, fields_of


def to_version_3(manifest: Manifest, arrays: Arrays) -> None:
    _name_the_features_of_estimators(manifest)
    _type_frames_of_numbers(manifest)
    # A percent sign was dropped, "70" was 1970, and nothing was kept to compare new cells with.
    add_fields(manifest, "columns.quantity", unit="", percent=1.0, last_year=2069, usual=None)
    add_fields(manifest, "columns.category", rare=[], by_stem=False, usual=None)
    add_fields(manifest, "columns.text", usual=None)


def _name_the_features_of_estimators(manifest: Manifest) -> None:
    """An estimator kept the names of a frame of numbers to itself, and fitted an array."""
    for tag in ("estimator", "estimator.regression"):
        for estimator in list(fields_of(manifest, tag)):
            pairs = _fields(manifest, estimator["learned"])
            learned = dict(zip(pairs["keys"], pairs["values"], strict=True))
            schema = _fields(manifest, _fields(manifest, learned["posterior_"])["schema"])
            if "feature_names_in_" in learned and schema["columns"] is None:
                names = _fields(manifest, learned["feature_names_in_"])["items"]
                schema["columns"] = _prepend(manifest, [_object("tuple", items=names)])


def _type_frames_of_numbers(manifest: Manifest) -> None:
    """Such a frame had names but no encoding. Every column of it was a real number."""
    encodings: dict[tuple[str, ...], Fields] = {}
    for dataset in list(fields_of(manifest, "dataset")):
        if dataset["encoding"] is not None or dataset["columns"] is None:
            continue
        names = tuple(_fields(manifest, dataset["columns"])["items"])
        if names in encodings:
            dataset["encoding"] = dict(encodings[names]["encoding"])
        elif len(set(names)) == len(names):
            dataset["encoding"], encodings[names] = _prepend(manifest, _reals(names)), dataset


def _reals(names: tuple[str, ...]) -> list[Fields]:
    plain = {"kind": "real", "format": "1234.5", "is_declared": False}
    return [
        *(_object("columns.quantity", name=name, **plain) for name in names),
        _object("tuple", items=[{"object": i} for i in range(len(names))]),
        _object("columns", entries={"object": len(names)}),
    ]


def _object(tag: str, **fields: object) -> Fields:
    return {"type": tag, "fields": fields}


def _fields(manifest: Manifest, reference: dict[str, int]) -> Fields:
    return manifest["objects"][reference["object"]]["fields"]


def _prepend(manifest: Manifest, objects: list[Fields]) -> dict[str, int]:
    """A reference to the last of the new objects. They go first, so that any other may use them."""
    _shift_references(manifest, len(objects))
    manifest["objects"][:0] = objects
    return {"object": len(objects) - 1}


def _shift_references(node: object, count: int) -> None:
    if isinstance(node, dict) and node.keys() == {"object"}:
        node["object"] += count
    elif isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            _shift_references(item, count)
