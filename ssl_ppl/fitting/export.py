"""Export a fit as ArviZ's DataTree, with named dimensions."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ssl_ppl.core.arrays import Floats, HostArray, Indices
from ssl_ppl.core.programs.latent_sites import Site
from ssl_ppl.core.programs.program import Program
from ssl_ppl.core.rows.dataset import Dataset
from ssl_ppl.inference import Result

if TYPE_CHECKING:
    from xarray import DataTree


def to_data_tree(
    program: Program,
    result: Result,
    method: str,
    labelled: Dataset,
    positions: Indices,
    pointwise: Floats | None,
) -> "DataTree":
    """Export the draws, and any `pointwise` log likelihood of the `labelled` rows."""
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError(
            "to_arviz needs ArviZ: install ssl_ppl with its [arviz] extra."
        ) from error

    tree = from_dict({"posterior": result.draws}, **_axes(program, result, labelled))
    tree["posterior"].attrs.update(inference_library="ssl_ppl", method=method)
    groups: dict[str, Mapping[str, HostArray]] = (
        {"sample_stats": result.sample_stats} if result.sample_stats else {}
    )
    if pointwise is not None:
        observed = labelled.classes[labelled.y] if labelled.target is None else labelled.target
        groups |= {"log_likelihood": {"y": pointwise}, "observed_data": {"y": observed}}
    # These get their axes apart from the posterior, where a site may also be called y.
    tree.update(from_dict(groups, coords={"row": positions}, dims={"y": ["row"]}).children)
    return tree


def _axes(program: Program, result: Result, labelled: Dataset) -> dict[str, Any]:
    """Give the `dims` of each site, and the `coords` of those that stand for classes or columns."""
    if clash := {"chain", "draw"} & result.draws.keys():
        raise ValueError(f"ArviZ keeps the name '{min(clash)}' for an axis. Rename that site.")
    classes = list(labelled.classes) if labelled.target is None else ["target"]
    sizes = {"class": len(classes), "feature": labelled.num_features}
    if program.mixture is not None and program.mixture.table is not None:
        sizes["component"] = program.mixture.weights.shape[0]
    labels = {"class": classes, "feature": labelled.columns, "feature2": labelled.columns}

    lengths: dict[str, int] = {}
    dims, taken = {}, {"chain", "draw", *result.draws}
    for name, site in program.sites.items():
        wanted = zip(_dims(name, site, sizes), site.shape, strict=True)
        dims[name] = [_free_name(dim, length, lengths, taken) for dim, length in wanted]
    # Where a mixture gives categories sites of their own, the other columns come first.
    has_categories = any(name.startswith("categories.") for name in program.sites)
    if labelled.columns and has_categories:
        labels |= dict.fromkeys(["feature", "feature2"], labelled.columns[: lengths.get("feature")])
    coords = {dim: list(own) for dim, own in labels.items() if own and len(own) == lengths.get(dim)}
    return {"dims": dims, "coords": coords}


def _free_name(dim: str, length: int, lengths: dict[str, int], taken: Collection[str]) -> str:
    """Add underscores to a name until no site has it, and no axis of another length."""
    while dim in taken or lengths.setdefault(dim, length) != length:
        dim += "_"
    return dim


def _dims(name: str, site: Site, sizes: Mapping[str, int]) -> list[str]:
    """Name a site's axes as the program does, or else by the site's role or by their lengths."""
    each, group = "component" if "component" in sizes else "class", name.rpartition(".")[0]
    by_role = {"weights": [each], "table": [each, "class"], "loc": [each, "feature"]}
    known = by_role.get(site.role.field, []) if site.role else []
    has_role = [sizes[dim] for dim in known] == list(site.shape)
    names: list[str] = []
    for axis, length in enumerate(site.shape):
        matches = [known[axis]] if has_role else [d for d, n in sizes.items() if n == length]
        if axis < len(site.dims) and (own := site.dims[axis]):
            # A group of columns has features of its own.
            dim = f"{group}.{own}" if group and own not in ("class", "component") else own
        else:
            dim = matches[0] if len(matches) == 1 else f"{name}_dim_{axis}"
        names.append(f"{dim}2" if dim in names else dim)
    return names
