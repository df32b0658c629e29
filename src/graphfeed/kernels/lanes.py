"""Work on `LANES` values in a few vector instructions, which Numba's short loops do not get."""

from typing import Any

from llvmlite import ir
from numba import types

from graphfeed.kernels.intrinsics import address_of, intrinsic
from graphfeed.kernels.jit import Array, U, helper

LANES = 16


def _in_all_lanes(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    one = builder.insert_element(empty, value, ir.IntType(32)(0))
    first_lanes = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
    return builder.shuffle_vector(one, one, first_lanes)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def _store_lanes(_: Any, out: Any, place: Any, first: Any, step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, stride = (
            _in_all_lanes(builder, context.cast(builder, args[at], types.int64, out.dtype))
            for at in (2, 3)
        )
        values = builder.add(start, builder.mul(stride, start.type(list(range(LANES)))))
        address = address_of(context, builder, signature, args, 0, LANES)
        builder.store(values, builder.bitcast(address, start.type.as_pointer()), align=1)

    return types.void(out, types.int64, types.int64, types.int64), emit


@helper
def fill_run(out: Array, start: int, stop: int, first: int, step: int) -> None:
    """Write `first`, `first + step` and so on to `out[start:stop]`, which is of integers.

    A short run is one store, with no loop to mispredict. That spoils up to `LANES` values from
    `start` on, so fill runs in rising order.
    """
    if stop - start <= LANES and start + LANES <= len(out):
        _store_lanes(out, start, first, step)
    else:
        for j in range(stop - start):
            out[U(start + j)] = first + step * j


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The `LANES` values of the first argument, from the place that the second gives."""
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    address = address_of(context, builder, signature, args, 0, LANES)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


@intrinsic
def bits_below(_: Any, values: Any, place: Any, limit: Any) -> Any:
    """A bit for each of `LANES` signed integers from `place` on, set if it is below `limit`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _in_all_lanes(builder, args[2])
        own = builder.sext(_load(context, builder, signature, args), limits.type)
        return _as_bits(builder, builder.icmp_signed("<", own, limits))

    return types.uint64(values, types.int64, types.int64), emit


@intrinsic
def bits_matching(_: Any, values: Any, place: Any, mask: Any, pattern: Any) -> Any:
    """Likewise, a bit for each value that has `pattern` in the bits of `mask`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own = builder.and_(
            _load(context, builder, signature, args), _in_all_lanes(builder, args[2])
        )
        return _as_bits(builder, builder.icmp_unsigned("==", own, _in_all_lanes(builder, args[3])))

    return types.uint64(values, types.int64, values.dtype, values.dtype), emit


@intrinsic
def near_bits(_: Any, coordinates: Any, place: Any, point: Any, limit: Any) -> Any:
    """A bit for each of `LANES` points from `place` on, set if its squared distance is in `limit`.

    `coordinates` is a contiguous float64 matrix with a row an axis, and `point` a tuple.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        matrix = context.make_array(signature.args[0])(context, builder, args[0])
        row_length = builder.extract_value(matrix.shape, 1)
        start = args[1]
        squares = None
        for axis in range(len(point)):
            address = address_of(context, builder, signature, (args[0], start), 0, LANES)
            values = builder.load(builder.bitcast(address, vector.as_pointer()), align=8)
            along = builder.fsub(
                values, _in_all_lanes(builder, builder.extract_value(args[2], axis))
            )
            square = builder.fmul(along, along)
            squares = square if squares is None else builder.fadd(squares, square)
            start = builder.add(start, row_length)
        is_near = builder.fcmp_ordered("<=", squares, _in_all_lanes(builder, args[3]))
        return _as_bits(builder, is_near)

    return types.int64(coordinates, types.int64, point, types.float64), emit
