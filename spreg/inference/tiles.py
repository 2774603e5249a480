"""Combinations Z m of the standardised columns, in pieces that fit in memory."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from spreg.arrays import Floats
from spreg.data.design import Design, ImplicitDesign
from spreg.data.sample import Sample

BLOCK_ENTRIES = 1 << 22

# Some of the vectors m, some rows of the design, and Z m there, with one row for each m.
Tile: TypeAlias = tuple[slice, slice, Floats]


def tiles(vectors: sparse.csr_array, sample: Sample) -> Iterator[Tile]:
    """Z m for each row m of `vectors`. Tall data are read once, from top to bottom."""
    design = sample.design
    tall = design.n > design.p and vectors.shape[0] * design.p <= 8 * BLOCK_ENTRIES
    if tall and isinstance(design, ImplicitDesign) and design.storage.gives_rows:
        return _by_rows(vectors, sample, design)
    return ((part, slice(None), images) for part, images in combined_columns(vectors, design))


def combined_columns(vectors: sparse.csr_array, design: Design) -> Iterator[tuple[slice, Floats]]:
    """Z m for each row m, a block at a time, with the block's place among the rows."""
    size = max(1, BLOCK_ENTRIES // max(design.n, design.p))
    for start in range(0, vectors.shape[0], size):
        block = vectors[start : start + size]
        used = np.flatnonzero(np.bincount(block.indices))
        block, part = block[:, used], slice(start, start + size)
        if 10 * block.nnz < np.prod(block.shape) and len(used) * design.n <= BLOCK_ENTRIES // 8:
            yield part, block @ design.dense(used)
        else:
            yield part, design.times(block.toarray(), used)


def _by_rows(vectors: sparse.csr_array, sample: Sample, design: ImplicitDesign) -> Iterator[Tile]:
    coordinates, top = sample.coordinates, 0
    kept = coordinates.per_row(design.root) > 0
    unscaled = vectors.toarray() / coordinates.scale
    for span, raw in design.storage.row_blocks():
        centred = raw[kept[span]] - coordinates.mean
        rows, top = slice(top, top + len(centred)), top + len(centred)
        yield slice(None), rows, (unscaled @ centred.T) * design.root[rows]
