#!/usr/bin/python3
"""Searches an embedding table that lives in other hosts' RAM.

    ramspan attach table --size 8G --donor mem-a1,mem-a2 --file /tmp/table --background
    embeddings.py /tmp/table fill
    embeddings.py /tmp/table search 12345

The file is mapped with numpy.memmap, so the kernel keeps in local RAM only what there is room for.
"""
import os
import sys

import numpy

DIMENSIONS = 256
BLOCK_ROWS = 8192
NEAREST = 5


def open_table(path, mode):
    rows = os.path.getsize(path) // (DIMENSIONS * 4)
    return numpy.memmap(path, dtype=numpy.float32, mode=mode, shape=(rows, DIMENSIONS))


def fill(path):
    """Stands in for a model: random vectors of length 1."""
    table = open_table(path, "r+")
    random = numpy.random.default_rng(1)
    for first in range(0, len(table), BLOCK_ROWS):
        block = table[first : first + BLOCK_ROWS]
        vectors = random.standard_normal(block.shape, dtype=numpy.float32)
        block[:] = vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)
    table.flush()
    print(f"{len(table)} vectors")


def search(path, row):
    """Prints the rows nearest to a noisy copy of this one, each with its cosine."""
    table = open_table(path, "r")
    query = table[row] + numpy.random.default_rng(2).normal(0, 0.02, DIMENSIONS)
    query = (query / numpy.linalg.norm(query)).astype(numpy.float32)
    best = []
    for first in range(0, len(table), BLOCK_ROWS):
        scores = table[first : first + BLOCK_ROWS] @ query
        best += [(scores[i], first + i) for i in numpy.argsort(scores)[-NEAREST:]]
    for score, found in sorted(best, reverse=True)[:NEAREST]:
        print(f"{found} {score:.3f}")


if __name__ == "__main__":
    if sys.argv[2:] == ["fill"]:
        fill(sys.argv[1])
    elif len(sys.argv) == 4 and sys.argv[2] == "search":
        search(sys.argv[1], int(sys.argv[3]))
    else:
        sys.exit("usage: embeddings.py FILE fill | embeddings.py FILE search ROW")
