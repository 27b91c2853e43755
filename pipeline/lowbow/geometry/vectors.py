"""Named SIMD operations for numba.

They emit LLVM's portable vectors of float32, which LLVM maps to the registers of whatever CPU it compiles for.
Offsets count elements from the start of a contiguous array, and nothing checks them.

A `group` is a tuple with one item for each sample that is multiplied in one pass. Only its length matters:
numba compiles a function once for each length, which makes the sizes below constants.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
REGISTER = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""Numbers in one vector register."""

LARGEST_GROUP = 6
"""Two accumulators a sample must fit in sixteen registers, with room to work."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


def panel_width(group: int) -> int:
    """Documents in a panel: enough accumulators to hide a multiply-add's latency, and one mask of 64 bits."""
    return min(64, REGISTER * (8 if group == 1 else 4 if group <= 3 else 2))


def lane_count(group: int) -> int:
    """The length to which a group of samples is padded where the samples are a vector's lanes."""
    return 1 if group == 1 else 4 if group <= 4 else 8


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.count))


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
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseTuple):
        return cgutils.unpack_tuple(builder, value)
    return context.cast(builder, value, kind, types.float32) if isinstance(kind, types.Float) else value


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _splat(builder: Any, number: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), number, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _spread(builder: Any, *operands: Any) -> list[Any]:
    """The operands, with each number repeated to the length of the vectors among them."""
    count = next(x.type.count for x in operands if x.type != _FLOAT)
    return [_splat(builder, x, count) if x.type == _FLOAT else x for x in operands]


def _address(builder: Any, data: Any, offset: Any, count: int, further: int = 0) -> Any:
    place = builder.gep(builder.gep(data, [offset]), [_INT(further)])
    return builder.bitcast(place, ir.VectorType(_FLOAT, count).as_pointer())


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{kind.count}f32"), vectors)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


_elementwise = _operation(_vector_among)


@_operation(lambda group: Vector(panel_width(len(group))))
def across_documents(builder: Any, group: Any) -> Any:
    """Zeros, one for each document of a panel."""
    return ir.Constant(ir.VectorType(_FLOAT, panel_width(len(group))), None)


@_operation(lambda group: Vector(lane_count(len(group))))
def across_samples(builder: Any, group: Any) -> Any:
    """Zeros, one for each sample of a padded group."""
    return ir.Constant(ir.VectorType(_FLOAT, lane_count(len(group))), None)


@_operation(lambda vector: types.intp)
def size(builder: Any, vector: Any) -> Any:
    return ir.IntType(64)(vector.type.count)


@_elementwise
def load(builder: Any, data: Any, offset: Any, like: Any) -> Any:
    return builder.load(_address(builder, data, offset, like.type.count), align=4)


@_operation(lambda *_: types.none)
def store(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, offset, vector.type.count), align=4)


@_operation(lambda *_: types.float32)
def lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, index)


@_elementwise
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""
    return _call(builder, "llvm.fmuladd", *_spread(builder, a, b, c))


@_elementwise
def square_root(builder: Any, vector: Any) -> Any:
    return _call(builder, "llvm.sqrt", vector)


@_elementwise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    a, b = _spread(builder, a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_elementwise
def minimum(builder: Any, a: Any, b: Any) -> Any:
    a, b = _spread(builder, a, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_elementwise
def polynomial(builder: Any, coefficients: Any, x: Any) -> Any:
    """A tuple of float32 coefficients, the constant first, evaluated at each lane."""
    value = _splat(builder, coefficients[-1], x.type.count)
    for coefficient in reversed(coefficients[:-1]):
        value = _call(builder, "llvm.fmuladd", *_spread(builder, value, x, coefficient))
    return value


@_operation(lambda *_: types.int64)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """A mask whose bit i says that a <= b in lane i."""
    a, b = _spread(builder, a, b)
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(a.type.count)), ir.IntType(64))


@_operation(lambda mask: types.int64)
def first_lane(builder: Any, mask: Any) -> Any:
    """The lowest bit that is set in a mask."""
    return builder.cttz(mask, ir.IntType(1)(1))


@_operation(lambda data, offset, group: types.UniTuple(Vector(panel_width(len(group))), len(group)))
def take_transposed(builder: Any, data: Any, offset: Any, group: Any) -> list[Any]:
    """Read [document, padded sample] as one vector of documents for each sample, and leave zeros behind."""
    width, lanes = panel_width(len(group)), lane_count(len(group))

    def read(count: int, further: int) -> Any:
        return builder.load(_address(builder, data, offset, count, further), align=4)

    def join(pieces: list[Any]) -> Any:
        while len(pieces) > 1:
            both = list(range(2 * pieces[0].type.count))
            pieces = [_shuffle(builder, a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return pieces[0]

    def mix(a: Any, b: Any, picks: tuple[int, ...]) -> Any:
        """The same shuffle in every 128-bit quad, which is one instruction. Picks 4 to 7 are from b."""
        return _shuffle(builder, a, b, [q + p % 4 + p // 4 * width for q in range(0, width, 4) for p in picks])

    rows = [read(width, 0)] if lanes == 1 else []
    for sample in range(0, lanes - 3, 4):
        a, b, c, d = (join([read(4, (q + i) * lanes + sample) for q in range(0, width, 4)]) for i in range(4))
        for half in (0, 4, 1, 5), (2, 6, 3, 7):
            ab, cd = mix(a, b, half), mix(c, d, half)
            rows += [mix(ab, cd, (0, 1, 4, 5)), mix(ab, cd, (2, 3, 6, 7))]
    zeros = ir.Constant(ir.VectorType(_FLOAT, width * lanes), None)
    builder.store(zeros, _address(builder, data, offset, width * lanes), align=4)
    return rows[: len(group)]


@_operation(lambda sums, *_: sums)
def add_scaled_rows(builder: Any, sums: Any, rows: Any, offset: Any, factors: Any, first: Any) -> list[Any]:
    """For each vector i of `sums`: sums[i] + factors[first + i] * (the i-th vector of `rows` from `offset`)."""
    width = sums[0].type.count
    added = []
    for i, total in enumerate(sums):
        factor = builder.load(builder.gep(builder.gep(factors, [first]), [_INT(i)]))
        row = builder.load(_address(builder, rows, offset, width, i * width), align=4)
        added.append(_call(builder, "llvm.fmuladd", row, _splat(builder, factor, width), total))
    return added


@_operation(lambda *_: types.none)
def store_rows(builder: Any, data: Any, offset: Any, rows: Any) -> None:
    for i, row in enumerate(rows):
        builder.store(row, _address(builder, data, offset, row.type.count, i * row.type.count), align=4)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _elementwise(lambda builder, a, b: getattr(builder, instruction)(*_spread(builder, a, b)))
    choose = lambda a, b: (lambda a, b: apply(a, b)) if _vector_among(a, b) else None  # noqa: E731
    overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
