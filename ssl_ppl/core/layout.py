"""Which rows a program needs, in what precision, and where."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ssl_ppl.core.data import Data
from ssl_ppl.core.dataset import Dataset
from ssl_ppl.core.model import Encoder
from ssl_ppl.core.program import Program
from ssl_ppl.core.sharding import pack_all


class LaidOut(NamedTuple):
    program: Program
    data: Data  #: all the rows that it needs
    sample: Data  #: a bounded sample of them


def lay_out(
    encoder: Encoder,
    encoded: Dataset,
    rows: Dataset,
    is_wide: bool,
    whole: Dataset | None,
    devices: Sequence[Any],
) -> LaidOut:
    """`rows` are a bounded sample of `encoded`, which may itself be a sample of `whole`."""
    if not encoder.reads_pool:
        return _for_labels(encoder, encoded)
    sample = encoder.pack(rows, np.float64 if is_wide else _row_dtype(encoded))
    program = Program.of(encoder.model, sample)
    if program.mixture is not None:
        family = program.mixture.family
        family.validate(encoded.X)
        if family.strains_float32(encoded.summary.mean):
            sample = encoder.pack(rows, np.float64)

        def encode(part: Dataset) -> Dataset:
            family.validate((part := encoder.encode(encoder.tamed(part))).X)
            return part

        if whole is not None:
            return LaidOut(program, pack_all(whole, encode, sample, devices), sample)
        if len(devices) > 1:
            return LaidOut(program, pack_all(encoded, lambda part: part, sample, devices), sample)
    elif not program.is_diagnostic and (len(encoded.classes) or encoded.target is not None):
        raise ValueError(
            "A program that ends in observe_inputs has no classes. "
            "Use it as the input_model of InputDependent or FisherKernel."
        )
    elif program.is_diagnostic and not program.pool_terms:
        return _for_labels(encoder, encoded)
    data = sample if rows is encoded else encoder.pack(encoded, sample.rows.dtype)
    return LaidOut(program, data, sample)


def _for_labels(encoder: Encoder, encoded: Dataset) -> LaidOut:
    """The labelled rows alone, unless the program turns out to have terms on the others."""
    labelled = np.flatnonzero(encoded.y >= 0)
    data = encoder.pack(encoded[labelled] if len(labelled) else encoded[:1], np.float64)
    if (program := Program.of(encoder.model, data)).pool_terms:
        data = encoder.pack(encoded, np.float64)
        program = Program.of(encoder.model, data)
    return LaidOut(program, data, data)


def _row_dtype(dataset: Dataset) -> Any:
    """float32, unless a column needs more digits or range, or the table is too small to matter."""
    mean, scale = dataset.summary
    strained = (np.abs(mean) > 1e5 * scale) | (scale > 1e12) | (scale < 1e-12)
    return np.float64 if strained.any() or len(dataset) * len(mean) <= 4096 else np.float32
