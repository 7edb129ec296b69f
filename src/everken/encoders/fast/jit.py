"""Writing a vector kernel as a Python function, and compiling it with LLVM.

The function runs once, on `Value`s, and each operation on them adds an instruction to the kernel.
Numba cannot reach the integer dot products, and takes half a second to start.
"""

import ctypes
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir

from everken.encoders.fast.instructions import Instructions

LANES = 16
"""On every processor, so that sums have one order. LLVM splits a vector that is too wide."""

F32, I8, I16, I32, I64 = ir.FloatType(), *(ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOATS, INTEGERS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)


def _operator(on_floats: str | None, on_integers: str | None, swap: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        pair = (self.raw, self.like(other).raw)
        build = getattr(self.builder, str(on_floats if self.is_float else on_integers))
        return Value(self.builder, build(*(pair[::-1] if swap else pair)))

    return apply


class Value:
    """A number, a vector or a pointer in a kernel. A number spreads over a vector's lanes."""

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder, self.raw, self.type = builder, raw, raw.type
        self.is_float = getattr(raw.type, "element", raw.type) == F32

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", None), _operator("fdiv", None, swap=True)
    __floordiv__, __lshift__ = _operator(None, "udiv"), _operator(None, "shl")

    def __lt__(self, other: Any) -> "Value":
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Value(self.builder, compare("<", self.raw, self.like(other).raw))

    def like(self, other: Any) -> "Value":
        return value_of(self.builder, other, self.type)

    def where(self, chosen: "Value", otherwise: Any) -> "Value":
        raw = self.builder.select(self.raw, chosen.raw, chosen.like(otherwise).raw)
        return Value(self.builder, raw)

    def at_most(self, limit: Any) -> "Value":
        """A NaN stays one."""
        return (self.like(limit) < self).where(self.like(limit), self)

    def at_least(self, limit: Any) -> "Value":
        return (self < limit).where(self.like(limit), self)

    def times_plus(self, factor: Any, addend: Any) -> "Value":
        """With a single rounding."""
        return self._function("fma", self.like(factor), self.like(addend))

    def rounded(self) -> "Value":
        return self._function("rint")

    def sqrt(self) -> "Value":
        return self._function("sqrt")

    def abs(self) -> "Value":
        return self._function("fabs")

    def _function(self, name: str, *others: "Value") -> "Value":
        suffix = "f32" if self.type == F32 else f"v{LANES}f32"
        return intrinsic(f"llvm.{name}.{suffix}", self.type, self, *others)

    def cast(self, how: str, to: ir.Type) -> "Value":
        """`how` is one of LLVM's casts, such as `sitofp`."""
        return Value(self.builder, getattr(self.builder, how)(self.raw, to))

    def lanes(self, places: Sequence[int], then: "Value | None" = None) -> "Value":
        """The chosen lanes of this vector followed by `then`."""
        mask = ir.Constant(ir.VectorType(I32, len(places)), list(places))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, (then or self).raw, mask))

    def reduced(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """All the lanes joined, in every lane."""
        vector = self
        for distance in (8, 4, 2, 1):
            vector = join(vector, vector.lanes([lane ^ distance for lane in range(LANES)]))
        return vector

    def first(self) -> "Value":
        return Value(self.builder, self.builder.extract_element(self.raw, I32(0)))

    def offset(self, words: Any) -> "Value":
        """Pointers count in words of four bytes."""
        steps = value_of(self.builder, words, I64)
        return Value(self.builder, self.builder.gep(self.raw, [steps.raw]))

    def load(self, words: Any, kind: ir.Type = FLOATS) -> "Value":
        address = self.offset(words).cast("bitcast", kind.as_pointer())
        return Value(self.builder, self.builder.load(address.raw, align=4))

    def store(self, words: Any, value: "Value") -> None:
        address = self.offset(words).cast("bitcast", value.type.as_pointer())
        self.builder.store(value.raw, address.raw, align=4)

    def prefetch(self, words: Any) -> None:
        """Into the second-level cache. Any address is allowed."""
        address = self.offset(words).cast("bitcast", I8.as_pointer())
        read, second_level, data = (value_of(self.builder, n, I32) for n in (0, 2, 1))
        intrinsic("llvm.prefetch.p0i8", ir.VoidType(), address, read, second_level, data)


def value_of(builder: ir.IRBuilder, number: Any, kind: ir.Type) -> Value:
    if not isinstance(number, Value):
        return Value(builder, ir.Constant(kind, number))
    if number.type == kind:
        return number
    one_lane = builder.insert_element(ir.Constant(kind, ir.Undefined), number.raw, I32(0))
    return Value(builder, one_lane).lanes([0] * kind.count)


def intrinsic(name: str, result: ir.Type, *arguments: Value) -> Value:
    builder = arguments[0].builder
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return Value(builder, builder.call(function, [argument.raw for argument in arguments]))


@contextmanager
def loop(stop: Value, step: int = 1, carried: list[Value] | None = None) -> Iterator[Value]:
    """`for index in range(0, stop, step)`, where `stop` must be positive.

    Values that pass from turn to turn, and out of the loop, are the entries of `carried`.
    """
    builder, carried = stop.builder, [] if carried is None else carried
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    initial = [stop.like(0), *carried]
    index, *current = variables = [Value(builder, builder.phi(one.type)) for one in initial]
    carried[:] = current
    yield index
    following = index + step
    for variable, first, later in zip(variables, initial, [following, *carried], strict=True):
        variable.raw.add_incoming(first.raw, before)
        variable.raw.add_incoming(later.raw, builder.block)
    after = builder.append_basic_block()
    builder.cbranch((following < stop).raw, body, after)
    builder.position_at_end(after)


# A kernel's arguments: a contiguous array, an int and a float.
Pointer = Value
Count = Value
Number = Value

_ARGUMENTS = {
    "Pointer": (I32.as_pointer(), ctypes.c_void_p),
    "Count": (I64, ctypes.c_int64),
    "Number": (F32, ctypes.c_float),
}


class Kernel:
    """A compiled function. Its positional arguments are named in annotations, as `Pointer`,
    `Count` or `Number`, and its keywords are fixed now. Other threads run while it does."""

    def __init__(self, write: Callable[..., None], target: Instructions, **fixed: Any) -> None:
        parameters = inspect.signature(write).parameters.values()
        kinds = [_ARGUMENTS[p.annotation] for p in parameters if p.kind is not p.KEYWORD_ONLY]
        module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [in_llvm for in_llvm, _ in kinds])
        function = ir.Function(module, signature, "kernel")
        builder = ir.IRBuilder(function.append_basic_block())
        write(*(Value(builder, argument) for argument in function.args), **fixed)
        builder.ret_void()
        self._engine = _compiled(module, target)  # it owns the code's memory
        prototype = ctypes.CFUNCTYPE(None, *(in_c for _, in_c in kinds))
        self._call = prototype(self._engine.get_function_address("kernel"))

    def __call__(self, *arguments: Any) -> None:
        self._call(*(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments))


def _compiled(module: ir.Module, target: Instructions) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu="haswell", features=",".join(f"+{name}" for name in target.features), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine
