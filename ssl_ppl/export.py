"""A fit as ArviZ's DataTree, with named dimensions."""

from typing import Any

from ssl_ppl.core.arrays import Floats, Indices
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.program import Program, Site
from ssl_ppl.inference import Result


def to_data_tree(
    program: Program,
    result: Result,
    method: str,
    labelled: Dataset,
    positions: Indices,
    pointwise: Floats | None,
) -> Any:
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError(
            "to_arviz needs ArviZ: install ssl_ppl with its [arviz] extra."
        ) from error

    sizes = {"class": len(labelled.classes), "feature": labelled.num_features}
    if program.mixture is not None and program.mixture.table is not None:
        sizes["component"] = program.mixture.weights.shape[0]
    coords: dict[str, Any] = {"class": labelled.classes, "row": positions}
    if labelled.target is not None:
        coords["class"] = ["target"]
    if labelled.columns and len(labelled.columns) == labelled.num_features:
        coords["feature"] = coords["feature2"] = list(labelled.columns)

    groups: dict[str, Any] = {"posterior": result.draws}
    if result.sample_stats:
        groups["sample_stats"] = result.sample_stats
    if pointwise is not None:
        groups["log_likelihood"] = {"y": pointwise}
        is_real = labelled.target is not None
        groups["observed_data"] = {
            "y": labelled.target if is_real else labelled.classes[labelled.y]
        }
    dims = {name: _dims(name, site, sizes) for name, site in program.sites.items()}
    tree = from_dict(groups, coords=coords, dims=dims | {"y": ["row"]})
    tree["posterior"].attrs.update(inference_library="ssl_ppl", method=method)
    return tree


def _dims(name: str, site: Site, sizes: dict[str, int]) -> list[str]:
    """The site's own names for its axes; else those that their lengths, or its role, make plain."""
    group = name.rpartition(".")[0]
    if site.dims is not None:  # A group of columns has features of its own.
        return [
            f"{group}.{d}" if group and d not in ("class", "component") else d for d in site.dims
        ]
    each = "component" if "component" in sizes else "class"
    by_role = {"weights": [each], "table": [each, "class"], "loc": [each, "feature"]}
    known = by_role.get(site.role.field, []) if site.role else []
    if [sizes[dim] for dim in known] == list(site.shape):
        return known
    names = []
    for axis, length in enumerate(site.shape):
        matches = [dim for dim, size in sizes.items() if size == length]
        dim = matches[0] if len(matches) == 1 else f"{name}_dim_{axis}"
        names.append(f"{dim}2" if dim in names else dim)
    return names
