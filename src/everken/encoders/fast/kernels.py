"""A transformer's norms and linear layers, as kernels for `jit.Kernel`.

Arrays are row-major, and every width is a multiple of `LANES`. A word is four bytes: one float,
two 16-bit integers or four 8-bit ones. Only `layers` calls these, and it checks the shapes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import add

from everken.encoders.fast.instructions import Instructions
from everken.encoders.fast.jit import (
    F32,
    FLOATS,
    I8,
    I16,
    I32,
    INTEGERS,
    LANES,
    Count,
    Number,
    Pointer,
    Value,
    loop,
    value_of,
)
from everken.encoders.fast.packing import COLUMNS
from everken.encoders.fast.pieces import (
    TILE_ROWS,
    exp,
    integers,
    over,
    plus_dot,
    plus_square,
    polynomial,
    row_to_16_bits,
    scratch,
    tile_rows,
    tile_vectors,
)


def normalise(
    x: Pointer, gain: Pointer, bias: Pointer, out: Pointer, rows: Count, width: Count, eps: Number
) -> None:
    """Layer normalisation."""
    count = width.cast("sitofp", F32)
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width)
        mean = over(width, lambda at, total: total + source.load(at), add) / count
        spread = over(width, lambda at, total: plus_square(source.load(at) - mean, total), add)
        factor = 1 / (spread / count + eps).sqrt()
        with loop(width, LANES) as at:
            standard = (source.load(at) - mean) * factor
            target.store(at, standard.times_plus(gain.load(at), bias.load(at)))


def to_16_bits(x: Pointer, out: Pointer, steps: Pointer, rows: Count, width: Count) -> None:
    """Each row as 16-bit integers, and the step that one of them stands for."""
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width // 2)
        steps.store(row, row_to_16_bits(source, target, width).first())


def to_8_bits(
    x: Pointer,
    out: Pointer,
    steps: Pointer,
    zeros: Pointer,
    rotated: Pointer,
    rows: Count,
    width: Count,
    *,
    per_word: int,
) -> None:
    """Each row, rotated as `packing` rotates the weights, with its own range as 0 to 255.

    So the rotated row ≈ (out − zero) · step. `rotated` is room for one row.
    """
    with loop(rows) as row:
        source, target = x.offset(row * width), out.offset(row * width // per_word)
        limits = [value_of(rows.builder, 0, FLOATS)] * 2
        with loop(width, COLUMNS, limits) as start:
            block = [source.load(start + at) for at in range(0, COLUMNS, LANES)]
            for n, vector in enumerate(_hadamard(block)):
                rotated.store(start + n * LANES, vector)
                limits[:] = vector.at_most(limits[0]), vector.at_least(limits[1])
        low, high = limits[0].reduced(Value.at_most), limits[1].reduced(Value.at_least)
        step = (high - low).at_least(1e-30) / 255
        factor = 1 / step
        zero = ((0 - low) * factor).rounded()
        steps.store(row, step.first())
        zeros.store(row, zero.first().cast("fptosi", I32))
        with loop(width, LANES) as at:
            level = rotated.load(at).times_plus(factor, zero).at_least(0).at_most(255)
            target.store(at // per_word, integers(level, I8 if per_word == 4 else I16))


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
    spilled = scratch(rows, TILE_ROWS * vectors)
    with loop(columns, vectors * LANES) as column:
        panels = [weights.offset(column * words + panel * n) for n in range(vectors)]
        with loop(rows, TILE_ROWS) as top:
            sources = tile_rows(x, top, rows, words)
            # Each tile fetches a little of the next panels, which come from main memory.
            ahead = panels[-1].offset(panel + top // TILE_ROWS * words * vectors)
            sums = [value_of(rows.builder, 0, INTEGERS)] * (TILE_ROWS * vectors)
            with loop(words, carried=sums) as word:
                ahead.prefetch(word * vectors)
                right = [one.load(word * LANES, INTEGERS) for one in panels]
                for r, source in enumerate(sources):
                    left = right[0].like(source.load(word, I32))
                    for v, n in enumerate(range(r * vectors, (r + 1) * vectors)):
                        sums[n] = plus_dot(sums[n], left, right[v], instructions, per_word)
            for n, vector in enumerate(sums):
                spilled.store(n * LANES, vector)
            with loop((rows - top).at_most(TILE_ROWS)) as row:
                step, zero = steps.load(top + row, F32), zeros.load(top + row, I32)
                target = out.offset((top + row) * columns)
                for v in range(vectors):
                    at = column + v * LANES
                    whole = spilled.load((row * vectors + v) * LANES, INTEGERS)
                    exact = (whole - totals.load(at, INTEGERS) * zero).cast("sitofp", FLOATS)
                    y = exact.times_plus(scales.load(at) * step, bias.load(at))
                    target.store(at, y + target.load(at) if finish == "add" else _FINISH[finish](y))


def _hadamard(block: list[Value]) -> list[Value]:
    """The vectors as one row, times Sylvester's matrix of ±1."""
    if half := len(block) // 2:
        pairs = list(zip(_hadamard(block[:half]), _hadamard(block[half:]), strict=True))
        return [a + b for a, b in pairs] + [a - b for a, b in pairs]
    (vector,) = block
    for distance in (1, 2, 4, 8):
        signs = [-1.0 if lane & distance else 1.0 for lane in range(LANES)]
        vector = vector.times_plus(signs, vector.lanes([lane ^ distance for lane in range(LANES)]))
    return [vector]


def _gelu(x: Value) -> Value:
    """x · Φ(x), by formula 26.2.17 of Abramowitz and Stegun, whose error is under 1e-7."""
    t = 1 / x.abs().times_plus(0.2316419, 1)
    terms = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
    series = polynomial(t, [term / math.sqrt(2 * math.pi) for term in terms]) * t
    return x.at_least(0) - x.abs() * series * exp(x * x * -0.5)


def _gelu_tanh(x: Value) -> Value:
    """x · (1 + tanh u) / 2, which is x / (1 + exp(−2u))."""
    factor = -2 * math.sqrt(2 / math.pi)
    return x / (1 + exp(x * (x * x).times_plus(0.044715 * factor, factor)))


_FINISH: dict[str, Callable[[Value], Value]] = {
    "store": lambda y: y,
    "gelu": _gelu,
    "gelu_pytorch_tanh": _gelu_tanh,
}
