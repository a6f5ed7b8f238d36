"""Refuse at once a fit that cannot fit in memory."""

import os

from ssl_ppl.core.runtime.numerics import current_device


def physical_memory() -> float:
    if not hasattr(os, "sysconf"):
        return float("inf")
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def device_memory() -> float:
    """The bytes that JAX may take of an accelerator. A CPU has no limit of its own."""
    return (current_device().memory_stats() or {}).get("bytes_limit", float("inf"))


def require_memory(numbers: float, what: str, advice: str) -> None:
    """Refuse a fit that would hold more float64 `numbers` than the machine or its device can."""
    for holder, available in ("machine", physical_memory()), ("device", device_memory()):
        if (needed := 8 * numbers) > available:
            raise MemoryError(
                f"This fit needs about {needed / 2**30:,.0f} GiB for {what}, "
                f"and the {holder} has {available / 2**30:,.0f} GiB. {advice}"
            )


def require_memory_for_labels(count: int, num_features: int) -> None:
    """Require room for the copies that a classifier keeps of its labelled rows' features."""
    advice = "Use 'joint-mixture', whose memory is flat, or a sample of the labelled rows."
    require_memory(7 * count * num_features, f"{count:,} labelled rows", advice)
