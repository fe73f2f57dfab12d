"""Inner loops that are written in Python, and compiled for this processor when first called.

A kernel's function runs once. It does no work itself: each operator on a `Value`, and each `for`
over `Code.range`, adds an instruction or a loop to the code that LLVM then compiles. That takes
about a hundredth of a second, so nothing is cached on disk.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import signature
from typing import Any, TypeAlias

from llvmlite import binding, ir

WORD, HALF_WORD, FLOAT = ir.IntType(64), ir.IntType(32), ir.DoubleType()

Operand: TypeAlias = "Value | float"


@cache
def processor() -> tuple[str, str]:
    """Its name and its features, as LLVM spells them."""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def vector(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes)


def _operator(on_integers: str, on_floats: str = "", *sign: str) -> Callable[..., "Value"]:
    def apply(left: "Value", right: Operand) -> "Value":
        is_float = getattr(left.raw.type, "element", left.raw.type) == FLOAT
        emit = getattr(left.builder, on_floats if is_float else on_integers)
        return Value(left.builder, emit(*sign, left.raw, left.like(right).raw))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A number, a vector or an address, which will be known when the kernel runs."""

    builder: Any
    raw: Any

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __and__ = _operator("and_")
    __lshift__ = _operator("shl")
    __lt__ = _operator("icmp_signed", "fcmp_ordered", "<")
    __gt__ = _operator("icmp_signed", "fcmp_ordered", ">")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")

    def like(self, other: Operand) -> "Value":
        """`other`, made a constant of our type if it is a plain number."""
        return other if isinstance(other, Value) else Value(self.builder, self.raw.type(other))

    def choose(self, if_true: "Value", if_false: Operand) -> "Value":
        chosen = self.builder.select(self.raw, if_true.raw, if_true.like(if_false).raw)
        return Value(self.builder, chosen)

    def at_most(self, limit: Operand) -> "Value":
        """NaN stays NaN."""
        return (self > limit).choose(self.like(limit), self)

    def at_least(self, limit: Operand) -> "Value":
        return (self < limit).choose(self.like(limit), self)

    def seen_as(self, kind: Any) -> "Value":
        return Value(self.builder, self.builder.bitcast(self.raw, kind))

    def shuffled(self, lanes: Sequence[int]) -> "Value":
        order = vector(HALF_WORD, len(lanes))(list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, self.raw, order))

    def in_lanes(self, lanes: int) -> "Value":
        return pack([self]).shuffled([0] * lanes)

    def lane_sum(self) -> "Value":
        kind = self.raw.type
        name = f"llvm.vector.reduce.add.v{kind.count}i64"
        add = self.builder.module.declare_intrinsic(name, fnty=ir.FunctionType(WORD, [kind]))
        return Value(self.builder, self.builder.call(add, [self.raw]))

    def load(self, kind: Any) -> "Value":
        """What lies at this address."""
        pointer = self.builder.inttoptr(self.raw, kind.as_pointer())
        return Value(self.builder, self.builder.load(pointer, align=8))

    def store(self, value: "Value") -> None:
        pointer = self.builder.inttoptr(self.raw, value.raw.type.as_pointer())
        self.builder.store(value.raw, pointer, align=8)

    def prefetch(self) -> None:
        """Start to bring what lies at this address into the cache. Any address is safe."""
        pointer = self.builder.inttoptr(self.raw, WORD.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[HALF_WORD] * 3])
        fetch = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        for_reading, into_second_level, as_data = map(HALF_WORD, (0, 2, 1))
        self.builder.call(fetch, [pointer, for_reading, into_second_level, as_data])


def pack(values: Sequence[Value]) -> Value:
    builder, packed = values[0].builder, vector(values[0].raw.type, len(values))(None)
    for lane, value in enumerate(values):
        packed = builder.insert_element(packed, value.raw, WORD(lane))
    return Value(builder, packed)


class Total:
    """A running sum, which starts at zero and is held in a register."""

    def __init__(self, code: "Code", kind: Any) -> None:
        self._builder = builder = code.builder
        with builder.goto_entry_block():
            self._slot = builder.alloca(kind)
        builder.store(kind(None), self._slot)

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def add(self, term: Value) -> None:
        self._builder.store((self.value + term).raw, self._slot)


@dataclass(frozen=True)
class Code:
    builder: Any
    features: frozenset[str]  # of the processor, such as +avx2

    def range(self, start: Operand, stop: Value, step: Operand = 1) -> Iterator[Value]:
        """The body of a `for` over this is emitted once, as the body of a loop."""
        builder, before = self.builder, self.builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index = Value(builder, builder.phi(WORD))
        index.raw.add_incoming(stop.like(start).raw, before)
        builder.cbranch((index < stop).raw, body, after)
        builder.position_at_end(body)
        yield index
        index.raw.add_incoming((index + step).raw, builder.block)
        builder.branch(head)
        builder.position_at_end(after)


class Kernel:
    """Decorates a function of a `Code` and some `Value`s. Call the outcome with an integer for each
    value. The call releases the interpreter's lock, and checks nothing.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self._write, self._arguments = write, len(signature(write).parameters) - 1
        self._lock = threading.Lock()
        self._run: Callable[..., None] | None = None

    def __call__(self, *arguments: int) -> None:
        if not self._run:
            with self._lock:
                self._run = self._run or self._compile()
        self._run(*arguments)

    def _compile(self) -> Callable[..., None]:
        name, features = processor()
        source = ir.Module()
        kind = ir.FunctionType(ir.VoidType(), [WORD] * self._arguments)
        function = ir.Function(source, kind, "kernel")
        builder = ir.IRBuilder(function.append_basic_block())
        code = Code(builder, frozenset(features.split(",")))
        self._write(code, *(Value(builder, argument) for argument in function.args))
        builder.ret_void()

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(name, features, jit=True)
        module = binding.parse_assembly(str(source))
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()  # moves each `Total` into a register
        tuning = binding.create_pipeline_tuning_options()
        passes.run(module, binding.create_pass_builder(machine, tuning))
        self._engine = binding.create_mcjit_compiler(module, machine)  # it owns the machine code
        self._engine.finalize_object()
        address = self._engine.get_function_address("kernel")
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * self._arguments)(address)
