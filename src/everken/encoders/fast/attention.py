"""Self-attention in 16-bit integers, as a kernel for `jit.Kernel`.

Every vector in a product has length `pieces.ROW_LENGTH`, so by Cauchy-Schwarz no sum overflows.
"""

from __future__ import annotations

from operator import add

from everken.encoders.fast.instructions import Instructions
from everken.encoders.fast.jit import (
    FLOATS,
    I16,
    I32,
    I64,
    INTEGERS,
    LANES,
    Count,
    Pointer,
    Value,
    loop,
    value_of,
)
from everken.encoders.fast.pieces import (
    TILE_ROWS,
    exp,
    integers,
    over,
    plus_dot,
    plus_square,
    row_to_16_bits,
    scratch,
    step_for,
    tile_rows,
)

_LOWEST = -1e30
_LEAST_EXPONENT = -40  # the square of its exponential is no denormal


def attend(
    qkv: Pointer,
    out: Pointer,
    starts: Pointer,
    keys: Pointer,
    key_steps: Pointer,
    values: Pointer,
    scores: Pointer,
    shares: Pointer,
    sequences: Count,
    width: Count,
    *,
    instructions: Instructions,
    head_width: int,
    vectors: int,
) -> None:
    """Within each sequence of rows of [queries, keys, values].

    `keys` to `shares` are each room for one head of the longest sequence, padded to a tile.
    """
    stride, tile, depth = width * 3, vectors * LANES, width.like(head_width)
    queries = scratch(width, TILE_ROWS * head_width // LANES)
    row_steps, value_steps = scratch(width, TILE_ROWS), scratch(width, head_width // LANES)
    with loop(sequences) as sequence, loop(width, head_width) as head:
        first, length = _span(starts, sequence)
        padded = (length + (tile - 1)) // tile * tile
        line = padded + LANES
        source = qkv.offset(first * stride + head)
        with loop(length) as token:
            step = row_to_16_bits(source.offset(token * stride + width), queries, depth)
            key_steps.store(token, step.first() * head_width**-0.5)
            for word in range(head_width // 2):
                keys.store(padded * word + token, queries.load(word, I32))
        _pack_values(source.offset(width * 2), stride, length, depth, values, value_steps)

        with loop(length, TILE_ROWS) as top:
            asking = [queries.offset(head_width * r) for r in range(TILE_ROWS)]
            for r, query in enumerate(tile_rows(source, top, length, stride)):
                row_steps.store(r * LANES, row_to_16_bits(query, asking[r], depth))
            with loop(padded, tile) as column:
                right = keys.offset(column)
                for r, at, sums in _tile(asking, right, depth // 2, padded, instructions, vectors):
                    scale = key_steps.load(column + at) * row_steps.load(r * LANES)
                    scores.store(line * r + column + at, sums * scale)

            with loop(width.like(TILE_ROWS)) as row:
                step = _softmax(scores.offset(line * row), shares.offset(line * row), length)
                row_steps.store(row * LANES, step)

            mixing = [shares.offset(line * r) for r in range(TILE_ROWS)]
            targets = tile_rows(out.offset(first * width + head), top, length, width)
            with loop(depth, tile) as column:
                right, pairs = values.offset(column), (length + 1) // 2
                for r, at, sums in _tile(mixing, right, pairs, depth, instructions, vectors):
                    scale = value_steps.load(column + at) * row_steps.load(r * LANES)
                    targets[r].store(column + at, sums * scale)


def _pack_values(
    source: Value, stride: Value, length: Value, depth: Value, out: Value, steps: Value
) -> None:
    """A word holds one feature of two tokens in a row. Each feature has a step of its own."""
    with loop(depth, LANES) as at:
        squares = [value_of(at.builder, 0, FLOATS)]
        with loop(length, carried=squares) as token:
            squares[0] = plus_square(source.load(token * stride + at), squares[0])
        steps.store(at, step := step_for(squares[0]))
        factor = 1 / step
        with loop(length, 2) as token:
            # An odd last token pairs with itself, and the copy's share is zero.
            even, odd = (
                integers(source.load(one * stride + at) * factor, I16)
                for one in (token, (token + 1).at_most(length - 1))
            )
            in_turns = [lane + LANES * side for lane in range(LANES) for side in (0, 1)]
            out.store(token // 2 * depth + at, even.lanes(in_turns, odd))


def _tile(
    left: list[Value], right: Value, words: Value, stride: Value, target: Instructions, vectors: int
) -> list[tuple[int, int, Value]]:
    """Rows of words times the first columns of `right`, as (row, column, sums in floats)."""
    sums = [value_of(words.builder, 0, INTEGERS)] * (len(left) * vectors)
    with loop(words, carried=sums) as word:
        loaded = [right.load(word * stride + v * LANES, INTEGERS) for v in range(vectors)]
        for r, row in enumerate(left):
            factor = loaded[0].like(row.load(word, I32))
            for v, n in enumerate(range(r * vectors, (r + 1) * vectors)):
                sums[n] = plus_dot(sums[n], factor, loaded[v], target, 2)
    return [
        (n // vectors, n % vectors * LANES, one.cast("sitofp", FLOATS))
        for n, one in enumerate(sums)
    ]


def _softmax(row: Value, out: Value, length: Value) -> Value:
    """Writes integer shares, and gives their step. It spoils `row`, and a vector past it."""
    row.store(length, value_of(length.builder, _LOWEST, FLOATS))
    most = over(length, lambda at, seen: row.load(at).at_least(seen), Value.at_least, _LOWEST)

    def exponentiate(at: Value, total: Value) -> Value:
        row.store(at, share := exp((row.load(at) - most).at_least(_LEAST_EXPONENT)))
        return total + share

    total = over(length, exponentiate, add)
    return row_to_16_bits(row, out, length) / total


def _span(starts: Value, sequence: Value) -> tuple[Value, Value]:
    """A sequence's first row and its length, from int64 starts that end with the row count."""
    first = starts.load(sequence * 2, I64)
    return first, starts.load(sequence * 2 + 2, I64) - first
