"""The compiled inner loops. A block is (columns, rows), so each loop runs along memory.

Compilers do not find the best 64-bit product by themselves, so its tile is spelled out in vectors.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from fedlda.maths.arrays import Ring

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# Only AVX-512 multiplies 64-bit lanes. The tile is the largest whose sums stay in registers.
NATIVE = {"+avx512f", "+avx512dq"} <= set(_FEATURES.split(","))
LANES, TILE = (8, 4) if NATIVE else (4, 2)
STRIP = 720  # rows at a time, so that one tile's columns stay in the first-level cache
PANEL = 48  # columns at a time, so that their strip stays in the second-level cache
RUN = 16  # rows that `combine` holds in registers

_WORD = ir.IntType(64)
_WORDS = ir.VectorType(_WORD, LANES)
_HALVES = ir.VectorType(ir.IntType(32), 2 * LANES)
_LOW = _WORDS([2**32 - 1] * LANES)


def _compiled(*signatures: str) -> Any:
    def compile_it(function: Any) -> Any:
        try:
            return njit(list(signatures), nogil=True, cache=True)(function)
        except (RuntimeError, OSError):  # nowhere to write the cache, as in a read-only container
            return njit(list(signatures), nogil=True)(function)

    return compile_it


class _Sum:
    """Emits the code for one running inner product, held in vector registers."""

    def __init__(self, code: Any) -> None:
        self.code = code
        self.whole = cgutils.alloca_once_value(code, _WORDS(None))
        self.mixed = cgutils.alloca_once_value(code, _HALVES(None))

    def add_product(self, x: Any, y: Any) -> None:
        code = self.code
        if not NATIVE:
            # x * y = low * low + 2^32 (low * high + high * low); the bracket needs only 32 bits.
            order = _HALVES([lane ^ 1 for lane in range(2 * LANES)])
            swapped = code.shuffle_vector(code.bitcast(x, _HALVES), _HALVES(None), order)
            product = code.mul(swapped, code.bitcast(y, _HALVES))
            code.store(code.add(code.load(self.mixed), product), self.mixed)
            x, y = code.and_(x, _LOW), code.and_(y, _LOW)
        code.store(code.add(code.load(self.whole), code.mul(x, y)), self.whole)

    def total(self) -> Any:
        code = self.code
        mixed = code.bitcast(code.load(self.mixed), _WORDS)
        high = code.add(code.shl(mixed, _WORDS([32] * LANES)), code.and_(mixed, code.not_(_LOW)))
        reduce = cgutils.get_or_insert_function(
            code.module, ir.FunctionType(_WORD, [_WORDS]), f"llvm.vector.reduce.add.v{LANES}i64"
        )
        return code.call(reduce, [code.add(code.load(self.whole), high)])


def _columns(code: Any, first: Any, last: Any, stride: Any) -> list[Any]:
    """A tile's addresses. Past a block's edge they stay on its last column."""
    starts = [code.add(first, code.mul(stride, _WORD(i))) for i in range(TILE)]
    return [code.select(code.icmp_unsigned("<", at, last), at, last) for at in starts]


def _pointer(code: Any, address: Any, offset: Any, kind: Any) -> Any:
    return code.inttoptr(code.add(address, offset), kind.as_pointer())


def _emit_tile(context: Any, code: Any, _signature: Any, arguments: Any) -> Any:
    a, a_last, b, b_last, stride, vectors, out, out_stride = arguments
    a_columns, b_columns = _columns(code, a, a_last, stride), _columns(code, b, b_last, stride)
    sums = {(i, j): _Sum(code) for i in range(TILE) for j in range(TILE)}
    with cgutils.for_range(code, vectors) as loop:
        offset = code.mul(loop.index, _WORD(8 * LANES))
        x = [code.load(_pointer(code, column, offset, _WORDS), align=8) for column in a_columns]
        y = [code.load(_pointer(code, column, offset, _WORDS), align=8) for column in b_columns]
        for (i, j), running in sums.items():
            running.add_product(x[i], y[j])
    for (i, j), running in sums.items():
        cell = _pointer(code, code.add(out, code.mul(out_stride, _WORD(i))), _WORD(8 * j), _WORD)
        code.store(code.add(code.load(cell), running.total()), cell)
    return context.get_dummy_value()


@intrinsic
def _add_tile(
    _: Any, a: Any, a_last: Any, b: Any, b_last: Any, stride: Any, vectors: Any, out: Any, step: Any
) -> Any:
    return types.void(*[types.int64] * 8), _emit_tile


@_compiled("void(u8[:, ::1], u8[:, ::1], u8[:, ::1], b1, i8, i8)")
def add_cross(a: Ring, b: Ring, out: Ring, upper: bool, first: int, stop: int) -> None:
    """out += a @ b.T over the rows from `first` up to `stop`.

    `out` is padded to whole tiles. `upper` skips the lower tiles.
    """
    stride, out_stride = 8 * a.shape[1], 8 * out.shape[1]
    whole = stop - (stop - first) % LANES
    for start in range(first, whole, STRIP):
        vectors = min(STRIP, whole - start) // LANES
        a_first, b_first = a.ctypes.data + 8 * start, b.ctypes.data + 8 * start
        a_last, b_last = a_first + (len(a) - 1) * stride, b_first + (len(b) - 1) * stride
        for panel in range(0, len(b), PANEL):
            for i in range(0, len(a), TILE):
                for j in range(max(panel, i * upper), min(panel + PANEL, len(b)), TILE):
                    a_tile, b_tile = a_first + i * stride, b_first + j * stride
                    corner = out.ctypes.data + i * out_stride + 8 * j
                    _add_tile(a_tile, a_last, b_tile, b_last, stride, vectors, corner, out_stride)
    for row in range(whole, stop):
        for i in range(len(a)):
            for j in range(len(b)):
                out[i, j] += a[i, row] * b[j, row]


def _emit_combination(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
    _, weights, width, source, stride, target, last_target = arguments
    number = context.get_value_type(signature.args[0].dtype)
    vector = ir.VectorType(number, RUN)
    add, multiply = (code.add, code.mul) if number == _WORD else (code.fadd, code.fmul)
    sums = [cgutils.alloca_once_value(code, vector(None)) for _ in range(TILE)]
    with cgutils.for_range(code, width) as loop:
        x = code.load(_pointer(code, source, code.mul(loop.index, stride), vector), align=8)
        for i, running in enumerate(sums):
            place = code.add(code.mul(width, _WORD(i)), loop.index)
            weight = code.load(_pointer(code, weights, code.mul(place, _WORD(8)), number))
            one = code.insert_element(vector(None), weight, _WORD(0))
            every = code.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), RUN)(None))
            code.store(add(code.load(running), multiply(every, x)), running)
    # Backwards, so that the last real column overwrites the padding's sums.
    for column, running in reversed(
        list(zip(_columns(code, target, last_target, stride), sums, strict=True))
    ):
        code.store(code.load(running), _pointer(code, column, _WORD(0), vector), align=8)
    return context.get_dummy_value()


@intrinsic
def _combine_tile(
    _: Any, like: Any, weights: Any, width: Any, source: Any, stride: Any, target: Any, last: Any
) -> Any:
    return types.void(like, *[types.int64] * 6), _emit_combination


@_compiled(*(f"void({t}[:, ::1], {t}[:, ::1], {t}[:, ::1])" for t in ("f8", "u8")))
def combine(weights: Any, block: Any, out: Any) -> None:
    """out = weights @ block, where `weights` is padded to whole tiles.

    Each sum runs in column order with no fused steps: unlike BLAS, the same bits on any processor.
    """
    width, rows = block.shape
    stride, whole = 8 * rows, rows - rows % RUN
    for start in range(0, whole, RUN):
        source, first = block.ctypes.data + 8 * start, out.ctypes.data + 8 * start
        last = first + (len(out) - 1) * stride
        for i in range(0, len(out), TILE):
            tile = weights.ctypes.data + 8 * i * width
            _combine_tile(out, tile, width, source, stride, first + i * stride, last)
    for row in range(whole, rows):
        for i in range(len(out)):
            out[i, row] = 0
            for j in range(width):
                out[i, row] += weights[i, j] * block[j, row]
