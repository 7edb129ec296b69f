"""The arithmetic of a transformer, as kernels for `jit.Kernel`.

Arrays are row-major, and every width is a multiple of `LANES`. A word is four bytes: one float,
two 16-bit integers or four 8-bit ones. Only `layers` calls these, and it checks the shapes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import add

from llvmlite import ir

from everken.encoders.fast.instructions import Instructions
from everken.encoders.fast.jit import (
    F32,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    LANES,
    Count,
    Number,
    Pointer,
    Value,
    intrinsic,
    loop,
    value_of,
)

ROW_LENGTH = 32_700
"""The Euclidean length of a row in 16 bits. Rounding cannot take it to 2¹⁵."""

_TILE_ROWS = 6
_LOWEST = -1e30


def tile_vectors(target: Instructions) -> int:
    """How wide a tile can be, if three quarters of the registers hold its sums."""
    return 4 if target.bits == 512 else 1


def normalise(
    x: Pointer, gain: Pointer, bias: Pointer, out: Pointer, rows: Count, width: Count, eps: Number
) -> None:
    """Layer normalisation."""
    count = width.cast("sitofp", F32)
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width)
        mean = _over(width, lambda at, total: total + source.load(at), add) / count
        spread = _over(width, lambda at, total: _plus_square(source.load(at) - mean, total), add)
        factor = 1 / (spread / count + eps).sqrt()
        with loop(width, LANES) as at:
            standard = (source.load(at) - mean) * factor
            target.store(at, standard.times_plus(gain.load(at), bias.load(at)))


def to_16_bits(x: Pointer, out: Pointer, steps: Pointer, rows: Count, width: Count) -> None:
    """Each row as integers of length `ROW_LENGTH`, and the step that one of them stands for."""
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width // 2)
        squares = _over(width, lambda at, total: _plus_square(source.load(at), total), add)
        step = squares.at_least(1e-30).sqrt() / ROW_LENGTH
        steps.store(row, step.first())
        factor = 1 / step
        with loop(width, LANES) as at:
            target.store(at // 2, _integers(source.load(at) * factor, I16))


def to_8_bits(
    x: Pointer,
    out: Pointer,
    steps: Pointer,
    zeros: Pointer,
    rows: Count,
    width: Count,
    *,
    per_word: int,
) -> None:
    """Each row's own range as 0 to 255, so that x ≈ (out − zero) · step."""
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width // per_word)
        low = _over(width, lambda at, seen: source.load(at).at_most(seen), Value.at_most)
        high = _over(width, lambda at, seen: source.load(at).at_least(seen), Value.at_least)
        step = (high - low).at_least(1e-30) / 255
        factor = 1 / step
        zero = ((0 - low) * factor).rounded()
        steps.store(row, step.first())
        zeros.store(row, zero.first().cast("fptosi", I32))
        with loop(width, LANES) as at:
            level = source.load(at).times_plus(factor, zero).at_least(0).at_most(255)
            target.store(at // per_word, _integers(level, I8 if per_word == 4 else I16))


def multiply(
    x: Pointer,
    steps: Pointer,
    zeros: Pointer,
    weights: Pointer,
    scales: Pointer,
    totals: Pointer,
    bias: Pointer,
    out: Pointer,
    rows: Count,
    words: Count,
    columns: Count,
    *,
    instructions: Instructions,
    per_word: int,
    finish: str,
) -> None:
    """((x − zeros) · weights) · steps · scales + bias, for weights that `packing` laid out.

    `finish` is `store`, `add` to what `out` holds, or the name of an activation.
    """
    vectors, panel = tile_vectors(instructions), words * LANES
    spilled = _scratch(rows, _TILE_ROWS * vectors)
    with loop(columns, vectors * LANES) as column:
        panels = [weights.offset(column * words + panel * n) for n in range(vectors)]
        with loop(rows, _TILE_ROWS) as top:
            sources = _tile_rows(x, top, rows, words)
            # Each tile fetches a little of the next panels, which come from main memory.
            ahead = panels[-1].offset(panel + top // _TILE_ROWS * words * vectors)
            sums = [value_of(rows.builder, 0, INTEGERS)] * (_TILE_ROWS * vectors)
            with loop(words, carried=sums) as word:
                ahead.prefetch(word * vectors)
                right = [one.load(word * LANES, INTEGERS) for one in panels]
                for r, source in enumerate(sources):
                    left = right[0].like(source.load(word, I32))
                    for v, n in enumerate(range(r * vectors, (r + 1) * vectors)):
                        sums[n] = _plus_dot(sums[n], left, right[v], instructions, per_word)
            for n, vector in enumerate(sums):
                spilled.store(n * LANES, vector)
            with loop((rows - top).at_most(_TILE_ROWS)) as row:
                step, zero = steps.load(top + row, F32), zeros.load(top + row, I32)
                target = out.offset((top + row) * columns)
                for v in range(vectors):
                    at = column + v * LANES
                    whole = spilled.load((row * vectors + v) * LANES, INTEGERS)
                    exact = (whole - totals.load(at, INTEGERS) * zero).cast("sitofp", FLOATS)
                    y = exact.times_plus(scales.load(at) * step, bias.load(at))
                    target.store(at, y + target.load(at) if finish == "add" else _FINISH[finish](y))


def attend(
    qkv: Pointer,
    out: Pointer,
    starts: Pointer,
    keys: Pointer,
    values: Pointer,
    scores: Pointer,
    sequences: Count,
    width: Count,
    *,
    head_width: int,
    vectors: int,
) -> None:
    """Self-attention in float32, within each sequence of rows of [queries, keys, values].

    `keys`, `values` and `scores` are room for one head of the longest sequence, padded to a tile.
    """
    stride, tile, depth = width * 3, vectors * LANES, width.like(head_width)
    with loop(sequences) as sequence, loop(width, head_width) as head:
        first, length = _span(starts, sequence)
        padded = (length + (tile - 1)) // tile * tile
        line = padded + LANES
        queries = qkv.offset(first * stride + head)
        with loop(length) as token:
            key = queries.offset(token * stride + width)
            with loop(depth) as feature:
                keys.store(feature * padded + token, key.load(feature, F32) * head_width**-0.5)
            for at in range(0, head_width, LANES):
                values.store(token * head_width + at, key.load(width + at))
        with loop(length, _TILE_ROWS) as top:
            asking = _tile_rows(queries, top, length, stride)
            shares = [scores.offset(line * r) for r in range(_TILE_ROWS)]
            _float_product(asking, keys, depth, padded, shares, vectors)
            with loop(width.like(_TILE_ROWS)) as r:
                _softmax(scores.offset(line * r), length)
            targets = _tile_rows(out.offset(first * width + head), top, length, width)
            _float_product(shares, values, length, depth, targets, vectors)


def _float_product(
    left: list[Value], right: Value, depth: Value, columns: Value, out: list[Value], vectors: int
) -> None:
    """A tile's rows, times [depth, columns]."""
    with loop(columns, vectors * LANES) as column:
        sums = [value_of(depth.builder, 0, FLOATS)] * (len(left) * vectors)
        with loop(depth, carried=sums) as k:
            line = right.offset(k * columns + column)
            loaded = [line.load(v * LANES) for v in range(vectors)]
            for r, row in enumerate(left):
                factor = loaded[0].like(row.load(k, F32))
                for v, n in enumerate(range(r * vectors, (r + 1) * vectors)):
                    sums[n] = loaded[v].times_plus(factor, sums[n])
        for n, vector in enumerate(sums):
            out[n // vectors].store(column + n % vectors * LANES, vector)


def _softmax(row: Value, length: Value) -> None:
    """In place. It writes up to a vector past the row's end."""
    row.store(length, value_of(length.builder, _LOWEST, FLOATS))
    most = _over(length, lambda at, seen: row.load(at).at_least(seen), Value.at_least, _LOWEST)

    def exponentiate(at: Value, total: Value) -> Value:
        row.store(at, share := _exp(row.load(at) - most))
        return total + share

    factor = 1 / _over(length, exponentiate, add)
    with loop(length, LANES) as at:
        row.store(at, row.load(at) * factor)


def _plus_dot(sums: Value, a: Value, b: Value, target: Instructions, per_word: int) -> Value:
    """In each lane, the sum plus the dot product of the small integers in two words."""
    count = sums.type.count
    if count * 32 > target.bits:
        low, high = (
            _plus_dot(sums.lanes(half), a.lanes(half), b.lanes(half), target, per_word)
            for half in (range(count // 2), range(count // 2, count))
        )
        return low.lanes(range(count), high)
    if target.vnni:
        name = "vpdpbusd" if per_word == 4 else "vpdpwssd"
        return intrinsic(f"llvm.x86.avx512.{name}.{target.bits}", sums.type, sums, a, b)
    name = "avx512.pmaddw.d.512" if target.bits == 512 else "avx2.pmadd.wd"
    pairs = (word.cast("bitcast", ir.VectorType(I16, 2 * count)) for word in (a, b))
    return sums + intrinsic(f"llvm.x86.{name}", sums.type, *pairs)


def _exp(x: Value) -> Value:
    """2ⁿ · exp(r), with Taylor's series for the small r. The limits keep denormals away."""
    x = x.at_least(-50).at_most(50)
    n = (x * math.log2(math.e)).rounded()
    rest = n.times_plus(-math.log(2), x)
    power = ((n.cast("fptosi", INTEGERS) + 127) << 23).cast("bitcast", FLOATS)
    return _polynomial(rest, [1 / math.factorial(k) for k in range(6, -1, -1)]) * power


def _gelu(x: Value) -> Value:
    """x · Φ(x), by formula 26.2.17 of Abramowitz and Stegun, whose error is under 1e-7."""
    t = 1 / x.abs().times_plus(0.2316419, 1)
    terms = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
    series = _polynomial(t, [term / math.sqrt(2 * math.pi) for term in terms]) * t
    return x.at_least(0) - x.abs() * series * _exp(x * x * -0.5)


def _gelu_tanh(x: Value) -> Value:
    """x · (1 + tanh u) / 2, which is x / (1 + exp(−2u))."""
    factor = -2 * math.sqrt(2 / math.pi)
    return x / (1 + _exp(x * (x * x).times_plus(0.044715 * factor, factor)))


_FINISH: dict[str, Callable[[Value], Value]] = {
    "store": lambda y: y,
    "gelu": _gelu,
    "gelu_pytorch_tanh": _gelu_tanh,
}


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """The highest power's coefficient comes first."""
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result.times_plus(x, coefficient)
    return result


def _over(length: Value, gather: Callable[..., Value], join: Callable, start: float = 0) -> Value:
    """`gather(offset, so_far)` along a row, vector by vector, and then `join` across the lanes."""
    so_far = [value_of(length.builder, start, FLOATS)]
    with loop(length, LANES, so_far) as at:
        so_far[0] = gather(at, so_far[0])
    return so_far[0].reduced(join)


def _plus_square(x: Value, total: Value) -> Value:
    return x.times_plus(x, total)


def _integers(x: Value, kind: ir.IntType) -> Value:
    return x.rounded().cast("fptosi", INTEGERS).cast("trunc", ir.VectorType(kind, LANES))


def _span(starts: Value, sequence: Value) -> tuple[Value, Value]:
    """A sequence's first row and its length, from int64 starts that end with the row count."""
    first = starts.load(sequence * 2, I64)
    return first, starts.load(sequence * 2 + 2, I64) - first


def _tile_rows(matrix: Value, top: Value, rows: Value, stride: Value) -> list[Value]:
    """Past the end, the last row repeats."""
    return [matrix.offset((top + r).at_most(rows - 1) * stride) for r in range(_TILE_ROWS)]


def _scratch(anchor: Value, vectors: int) -> Value:
    room = Value(anchor.builder, anchor.builder.alloca(FLOATS, vectors))
    return room.cast("bitcast", I32.as_pointer())
