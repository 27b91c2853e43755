"""Named SIMD operations for numba, over floats and over 16-bit fixed point.

All can emit LLVM's portable vectors, which LLVM maps to the registers of the CPU it compiles for. Offsets count
elements from the start of a contiguous array, and nothing checks them.

A `group` is a tuple with one zero for each sample that is multiplied in one pass. Only its length and its number type
matter: numba compiles a function once for each, which makes the sizes below constants.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
REGISTER = 512 if "+avx512bw" in FEATURES else 256 if "+avx" in FEATURES else 128
"""Bits in one vector register."""

LARGEST_GROUP = 6
"""Two accumulators a sample must fit in sixteen registers, with room to work."""

DOUBLES = 8
"""Samples in one pass in float64."""

SHORTS, KEYS, FLAGS = 16, 8, 16

WIDEST_PANEL = 64
"""A mask has a bit for each document."""

_PAIRED = [
    ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512", 512),
    ("+avx2", "llvm.x86.avx2.pmadd.ub.sw", 256),
    ("+ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128", 128),
]
"""x86's instructions for `multiply_add_pairs`, the widest first. Other CPUs get its portable form."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_NUMBERS = {16: ir.IntType(16), 32: _FLOAT, 64: ir.DoubleType()}


def panel_width(group: int, bits: int) -> int:
    """Documents in a panel: enough accumulators to hide a multiply-add's latency."""
    return min(WIDEST_PANEL, REGISTER // bits * (8 if group == 1 else 4 if group <= 3 else 2))


def lane_count(group: int, bits: int) -> int:
    """The length to which a group is padded where its samples are a vector's lanes: whole 128-bit units."""
    return 1 if group == 1 else group + -group % (128 // bits)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, bits: int = 32) -> None:
        self.count, self.bits = count, bits
        super().__init__(f"Vector({count}, {bits})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_NUMBERS[vector.bits], vector.count))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *operands)` into a numba function whose type is `result(*operand_types)`.

    `emit` receives an array as a pointer to its data, a tuple as a list and a real number as a float32.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
            value = emit(builder, *operands)
            if isinstance(value, list):
                return context.make_tuple(builder, signature.return_type, value)
            return context.get_dummy_value() if value is None else value

        def typed(*kinds: Any) -> Any:
            return result(*kinds)(*kinds), generate

        # numba matches a call against named parameters.
        by_arity: list[Callable[..., Any]] = [
            lambda _, a: typed(a),
            lambda _, a, b: typed(a, b),
            lambda _, a, b, c: typed(a, b, c),
            lambda _, a, b, c, d: typed(a, b, c, d),
            lambda _, a, b, c, d, e: typed(a, b, c, d, e),
        ]
        return intrinsic(by_arity[emit.__code__.co_argcount - 2])

    return define


def _operand(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return builder.bitcast(
            context.make_array(kind)(context, builder, value).data, context.get_data_type(kind.dtype).as_pointer()
        )
    if isinstance(kind, types.BaseTuple):
        return cgutils.unpack_tuple(builder, value)
    return context.cast(builder, value, kind, types.float32) if isinstance(kind, types.Float) else value


def _bits(number: Any) -> int:
    return next(bits for bits, kind in _NUMBERS.items() if kind == number)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _join(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        both = list(range(2 * pieces[0].type.count))
        pieces = [_shuffle(builder, a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _splat(builder: Any, number: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(number.type, 1), None), number, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _spread(builder: Any, *operands: Any) -> list[Any]:
    """The operands, with each number repeated to the length of the vectors among them."""
    kind = next(x.type for x in operands if isinstance(x.type, ir.VectorType))
    widened = [builder.fpext(x, kind.element) if x.type == _FLOAT else x for x in operands]
    return [x if isinstance(x.type, ir.VectorType) else _splat(builder, x, kind.count) for x in widened]


def _compare(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return (builder.icmp_unsigned if a.type.element == _NUMBERS[16] else builder.fcmp_ordered)(relation, a, b)


def _address(builder: Any, data: Any, offset: Any, kind: Any, further: int = 0) -> Any:
    return builder.bitcast(builder.gep(builder.gep(data, [offset]), [_INT(further)]), kind.as_pointer())


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    name += f".v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    if a.type.element != _NUMBERS[16]:
        return _call(builder, "llvm.fmuladd", a, b, c)
    wide = ir.VectorType(_INT, a.type.count)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    high = builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * wide.count)), a.type)
    return _call(builder, "llvm.uadd.sat", high, c)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


_elementwise = _operation(_vector_among)


@_operation(lambda group: Vector(panel_width(len(group), group.dtype.bitwidth)))
def across_documents(builder: Any, group: Any) -> Any:
    """Float zeros, one for each document of a panel."""
    return ir.Constant(ir.VectorType(_FLOAT, panel_width(len(group), _bits(group[0].type))), None)


@_operation(lambda group: Vector(panel_width(len(group), group.dtype.bitwidth), group.dtype.bitwidth))
def numbers_across_documents(builder: Any, group: Any) -> Any:
    """The same, of the group's type."""
    return ir.Constant(ir.VectorType(group[0].type, panel_width(len(group), _bits(group[0].type))), None)


@_operation(lambda group: Vector(lane_count(len(group), group.dtype.bitwidth), group.dtype.bitwidth))
def across_samples(builder: Any, group: Any) -> Any:
    """Zeros of the group's type, one for each sample once it is padded."""
    return ir.Constant(ir.VectorType(group[0].type, lane_count(len(group), _bits(group[0].type))), None)


@_operation(lambda data: Vector(REGISTER // 32))
def floats(builder: Any, data: Any) -> Any:
    """Float zeros for one register. A panel's documents fill several."""
    return ir.Constant(ir.VectorType(_FLOAT, REGISTER // 32), None)


@_operation(lambda data: Vector(DOUBLES, 64))
def doubles(builder: Any, data: Any) -> Any:
    """Zeros in float64, for one group of samples."""
    return ir.Constant(ir.VectorType(_NUMBERS[64], DOUBLES), None)


@_operation(lambda data: Vector(SHORTS, 16))
def shorts(builder: Any, data: Any) -> Any:
    """Zeros for a run of a 16-bit array."""
    return ir.Constant(ir.VectorType(_NUMBERS[16], SHORTS), None)


@_operation(lambda vector: types.intp)
def size(builder: Any, vector: Any) -> Any:
    return ir.IntType(64)(vector.type.count)


@_elementwise
def load(builder: Any, data: Any, offset: Any, like: Any) -> Any:
    """As many numbers as `like` has, converted to its type if that is one of floats."""
    stored = ir.VectorType(data.type.pointee, like.type.count)
    vector = builder.load(_address(builder, data, offset, stored), align=2)
    if stored == like.type:
        return vector
    return {16: builder.uitofp, 32: builder.fpext, 64: builder.fptrunc}[_bits(stored.element)](vector, like.type)


@_operation(lambda *_: Vector(DOUBLES, 64))
def load_some(builder: Any, data: Any, offset: Any, count: Any) -> Any:
    """At most `count` numbers of a float64 array, then zeros. Nothing beyond them is read."""
    kind, lanes = (
        ir.VectorType(_NUMBERS[64], DOUBLES),
        ir.Constant(ir.VectorType(count.type, DOUBLES), list(range(DOUBLES))),
    )
    mask = builder.icmp_signed("<", *_spread(builder, lanes, count))
    operands = [_address(builder, data, offset, kind), _INT(8), mask, ir.Constant(kind, None)]
    signature = ir.FunctionType(kind, [x.type for x in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, "llvm.masked.load.v8f64.p0"), operands
    )


@_operation(lambda *_: types.none)
def store(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, offset, vector.type), align=2)


def _prefetch(builder: Any, data: Any, offset: Any, keep: int) -> None:
    pointer = _address(builder, data, offset, ir.IntType(8))
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT(0), _INT(keep), _INT(1)])  # to read, as data


@_operation(lambda *_: types.none)
def prefetch(builder: Any, data: Any, offset: Any) -> None:
    """Start to bring an element into the cache."""
    _prefetch(builder, data, offset, 3)


@_operation(lambda *_: types.none)
def prefetch_outer(builder: Any, data: Any, offset: Any) -> None:
    """The same as far as the second level, for a loop whose own reads would push it out of the first before its use."""
    _prefetch(builder, data, offset, 2)


@_elementwise
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c. Floats are fused where the CPU can; fixed point keeps the product's high half, and saturates."""
    return _multiply_add(builder, *_spread(builder, a, b, c))


@_elementwise
def square_root(builder: Any, vector: Any) -> Any:
    return _call(builder, "llvm.sqrt", vector)


@_operation(lambda vector: types.float64)
def add_up(builder: Any, vector: Any) -> Any:
    """The sum of float64 lanes, in no particular order."""
    while (half := vector.type.count // 2) > 0:
        vector = builder.fadd(*(_shuffle(builder, vector, vector, list(range(x, x + half))) for x in (0, half)))
    return builder.extract_element(vector, _INT(0))


@_elementwise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """b where a is NaN."""
    a, b = _spread(builder, a, b)
    return builder.select(_compare(builder, ">", a, b), a, b)


@_elementwise
def minimum(builder: Any, a: Any, b: Any) -> Any:
    a, b = _spread(builder, a, b)
    return builder.select(_compare(builder, "<", a, b), a, b)


@_elementwise
def polynomial(builder: Any, coefficients: Any, x: Any) -> Any:
    """A tuple of coefficients, the constant first, evaluated at each lane."""
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = _multiply_add(builder, *_spread(builder, value, x, coefficient))
    return value


@_operation(lambda *_: types.int64)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """A mask whose bit i says that a <= b in lane i."""
    a, b = _spread(builder, a, b)
    return builder.zext(builder.bitcast(_compare(builder, "<=", a, b), ir.IntType(a.type.count)), ir.IntType(64))


@_operation(lambda mask: types.int64)
def first_lane(builder: Any, mask: Any) -> Any:
    """The lowest bit that is set in a mask."""
    return builder.cttz(mask, ir.IntType(1)(1))


@_operation(lambda mask: types.int64)
def lanes_set(builder: Any, mask: Any) -> Any:
    """How many bits are set in a mask."""
    return builder.ctpop(mask)


@_operation(lambda *_: types.int64)
def flagged(builder: Any, flags: Any, indices: Any, offset: Any) -> Any:
    """A mask whose bit i says that the byte `flags[indices[offset + i]]` is negative, for `FLAGS` indices."""
    found = ir.Constant(ir.VectorType(ir.IntType(8), FLAGS), None)
    for lane in range(FLAGS):
        index = builder.zext(builder.load(_address(builder, indices, offset, _INT, lane)), offset.type)
        found = builder.insert_element(found, builder.load(builder.gep(flags, [index])), _INT(lane))
    signs = builder.icmp_signed("<", found, ir.Constant(found.type, None))
    return builder.zext(builder.bitcast(signs, ir.IntType(FLAGS)), ir.IntType(64))


def _keys_at(builder: Any, data: Any, offset: Any, *numbers: Any) -> list[Any]:
    """The address of `KEYS` integers, those integers, and vectors of their type with each of the `numbers`."""
    kind = data.type.pointee
    address = _address(builder, data, offset, ir.VectorType(kind, KEYS))
    return [address, *_spread(builder, builder.load(address, align=4), *(builder.trunc(x, kind) for x in numbers))]


@_operation(lambda *_: types.boolean)
def has_key(builder: Any, data: Any, offset: Any, key: Any) -> Any:
    """Whether it is among the `KEYS` integers from `offset` on."""
    equal = builder.icmp_signed("==", *_keys_at(builder, data, offset, key)[1:])
    return builder.icmp_unsigned("!=", builder.bitcast(equal, ir.IntType(KEYS)), ir.IntType(KEYS)(0))


@_operation(lambda data, *_: data.dtype)
def shift_in(builder: Any, data: Any, offset: Any, key: Any, before: Any) -> Any:
    """Make room for a key among `KEYS` rising integers that follow `before`. Returns what was the last of them.

    They are uint32, or int64 and not negative.
    """
    address, old, key, before = _keys_at(builder, data, offset, key, before)
    shifted = _shuffle(builder, before, old, list(range(KEYS - 1, 2 * KEYS - 1)))
    sign = "u" if old.type.element == _INT else "s"
    builder.store(_call(builder, f"llvm.{sign}min", old, _call(builder, f"llvm.{sign}max", shifted, key)), address, 4)
    return builder.extract_element(old, _INT(KEYS - 1))


def _rows_type(data: Any, offset: Any, group: Any) -> Any:
    return types.UniTuple(Vector(panel_width(len(group), group.dtype.bitwidth), group.dtype.bitwidth), len(group))


@_operation(_rows_type)
def take_transposed(builder: Any, data: Any, offset: Any, group: Any) -> list[Any]:
    """Read [document, padded sample] as one vector of documents for each sample, and leave zeros behind."""
    number, bits = group[0].type, _bits(group[0].type)
    width, lanes, unit = panel_width(len(group), bits), lane_count(len(group), bits), 128 // bits

    def read(count: int, further: int) -> Any:
        return builder.load(_address(builder, data, offset, ir.VectorType(number, count), further), align=2)

    def interleave(a: Any, b: Any, half: int) -> Any:
        """Within each 128-bit unit, which is one instruction."""
        starts = range(half * unit // 2, width, unit)
        return _shuffle(builder, a, b, [x + i // 2 + i % 2 * width for x in starts for i in range(unit)])

    rows = [read(width, 0)] if lanes == 1 else []
    for sample in range(0, lanes - unit + 1, unit):
        pieces = [[read(unit, (x + i) * lanes + sample) for x in range(0, width, unit)] for i in range(unit)]
        square = [_join(builder, row) for row in pieces]
        for _ in range(unit.bit_length() - 1):  # so many perfect shuffles transpose a square
            square = [interleave(square[i // 2], square[(i + unit) // 2], i % 2) for i in range(unit)]
        rows += square
    whole = ir.VectorType(number, width * lanes)
    builder.store(ir.Constant(whole, None), _address(builder, data, offset, whole), align=2)
    return rows[: len(group)]


@_operation(lambda sums, *_: sums)
def add_scaled_rows(builder: Any, sums: Any, rows: Any, offset: Any, factors: Any, first: Any) -> list[Any]:
    """For each vector i of `sums`: sums[i] + factors[first + i] * (the i-th vector of `rows` from `offset`)."""
    kind, added = sums[0].type, []
    for i, total in enumerate(sums):
        factor = builder.load(_address(builder, factors, first, kind.element, i))
        row = builder.load(_address(builder, rows, offset, kind, i * kind.count), align=2)
        added.append(_multiply_add(builder, row, _splat(builder, factor, kind.count), total))
    return added


@_operation(lambda sums, *_: sums)
def add_scaled_run(builder: Any, sums: Any, rows: Any, offset: Any, factor: Any) -> list[Any]:
    """The same with one factor for all."""
    kind = sums[0].type
    run = [builder.load(_address(builder, rows, offset, kind, i * kind.count), align=2) for i in range(len(sums))]
    return [_multiply_add(builder, *_spread(builder, row, factor, total)) for row, total in zip(run, sums, strict=True)]


@_elementwise
def multiply_add_pairs(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Like `multiply_add` in 16 bits, for lanes of two bytes up to 127: both their products are added, in full."""
    a, b, c = _spread(builder, a, b, c)
    if found := [(name, bits) for feature, name, bits in _PAIRED if feature in FEATURES]:
        name, bits = found[0]
        kind, step = ir.VectorType(ir.IntType(8), bits // 8), bits // 16
        signature = ir.FunctionType(ir.VectorType(a.type.element, step), [kind, kind])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        lanes = [list(range(x, x + step)) for x in range(0, a.type.count, step)]
        pieces = [[builder.bitcast(_shuffle(builder, x, x, some), kind) for x in (a, b)] for some in lanes]
        products = _join(builder, [builder.call(function, piece) for piece in pieces])
    else:
        byte, shift = (ir.Constant(a.type, [x] * a.type.count) for x in (255, 8))
        lows = builder.mul(builder.and_(a, byte), builder.and_(b, byte))
        products = builder.add(lows, builder.mul(builder.lshr(a, shift), builder.lshr(b, shift)))
    return _call(builder, "llvm.uadd.sat", products, c)


@_operation(lambda *_: types.none)
def store_rows(builder: Any, data: Any, offset: Any, rows: Any) -> None:
    for i, row in enumerate(rows):
        builder.store(row, _address(builder, data, offset, row.type, i * row.type.count), align=2)


def _define_operator(symbol: Any, instruction: str) -> None:
    """Between two vectors, or a vector and a real number. An `overload` would compile a function for each pair."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        return getattr(builder, instruction)(*_spread(builder, *operands))

    type_callable(symbol)(lambda _: lambda a, b: _vector_among(a, b))
    for pair in (Vector, Vector), (Vector, types.Float), (types.Float, Vector):
        lower_builtin(symbol, *pair)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
