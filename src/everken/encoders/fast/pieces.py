"""Steps that several kernels share. Each writes its instructions into the calling kernel."""

import math
from collections.abc import Callable
from operator import add

from llvmlite import ir

from everken.encoders.fast.instructions import Instructions
from everken.encoders.fast.jit import (
    FLOATS,
    I16,
    I32,
    INTEGERS,
    LANES,
    Value,
    intrinsic,
    loop,
    value_of,
)

ROW_LENGTH = 32_700
"""The Euclidean length of a row in 16 bits. Rounding cannot take it to 2¹⁵."""

TILE_ROWS = 6


def tile_vectors(target: Instructions) -> int:
    """How wide a tile can be, if three quarters of the registers hold its sums."""
    return 4 if target.bits == 512 else 1


def tile_rows(matrix: Value, top: Value, rows: Value, stride: Value) -> list[Value]:
    """Past the end, the last row repeats."""
    return [matrix.offset((top + r).at_most(rows - 1) * stride) for r in range(TILE_ROWS)]


def scratch(anchor: Value, vectors: int) -> Value:
    room = Value(anchor.builder, anchor.builder.alloca(FLOATS, vectors))
    return room.cast("bitcast", I32.as_pointer())


def plus_dot(sums: Value, a: Value, b: Value, target: Instructions, per_word: int) -> Value:
    """In each lane, the sum plus the dot product of the small integers in two words."""
    count = sums.type.count
    if count * 32 > target.bits:
        low, high = (
            plus_dot(sums.lanes(half), a.lanes(half), b.lanes(half), target, per_word)
            for half in (range(count // 2), range(count // 2, count))
        )
        return low.lanes(range(count), high)
    if target.vnni:
        name = "vpdpbusd" if per_word == 4 else "vpdpwssd"
        return intrinsic(f"llvm.x86.avx512.{name}.{target.bits}", sums.type, sums, a, b)
    name = "avx512.pmaddw.d.512" if target.bits == 512 else "avx2.pmadd.wd"
    pairs = (word.cast("bitcast", ir.VectorType(I16, 2 * count)) for word in (a, b))
    return sums + intrinsic(f"llvm.x86.{name}", sums.type, *pairs)


def exp(x: Value) -> Value:
    """2ⁿ · exp(r), with Taylor's series for the small r. The limits keep denormals away."""
    x = x.at_least(-50).at_most(50)
    n = (x * math.log2(math.e)).rounded()
    rest = n.times_plus(-math.log(2), x)
    power = ((n.cast("fptosi", INTEGERS) + 127) << 23).cast("bitcast", FLOATS)
    return polynomial(rest, [1 / math.factorial(k) for k in range(6, -1, -1)]) * power


def polynomial(x: Value, coefficients: list[float]) -> Value:
    """The highest power's coefficient comes first."""
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result.times_plus(x, coefficient)
    return result


def over(length: Value, gather: Callable[..., Value], join: Callable, start: float = 0) -> Value:
    """`gather(offset, so_far)` along a row, vector by vector, and then `join` across the lanes."""
    so_far = [value_of(length.builder, start, FLOATS)]
    with loop(length, LANES, so_far) as at:
        so_far[0] = gather(at, so_far[0])
    return so_far[0].reduced(join)


def plus_square(x: Value, total: Value) -> Value:
    return x.times_plus(x, total)


def integers(x: Value, kind: ir.IntType) -> Value:
    return x.rounded().cast("fptosi", INTEGERS).cast("trunc", ir.VectorType(kind, LANES))


def step_for(squares: Value) -> Value:
    """What one integer stands for, among 16-bit numbers whose floats have this sum of squares."""
    return squares.at_least(1e-30).sqrt() / ROW_LENGTH


def row_to_16_bits(source: Value, target: Value, width: Value) -> Value:
    """Writes the row as integers of length `ROW_LENGTH`, and gives their step."""
    step = step_for(over(width, lambda at, total: plus_square(source.load(at), total), add))
    factor = 1 / step
    with loop(width, LANES) as at:
        target.store(at // 2, integers(source.load(at) * factor, I16))
    return step
