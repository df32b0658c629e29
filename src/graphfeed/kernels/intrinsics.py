"""Machine instructions that Numba has no name for, as portable LLVM IR."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.np.arrayobj import populate_array

intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], _intrinsic)


def address_of(
    context: Any, builder: Any, signature: Any, args: Any, at: int, count: Any = None
) -> Any:
    """The address of `array[index]`, where the two are arguments `at` and `at + 1`.

    Where Numba checks bounds, so does this, for `count` items from there.
    """
    array = context.make_array(signature.args[at])(context, builder, args[at])
    index = context.cast(builder, args[at + 1], signature.args[at + 1], types.intp)
    if count is not None and context.enable_boundscheck:
        count = index.type(count) if isinstance(count, int) else count
        with builder.if_then(builder.icmp_signed("!=", count, index.type(0))):
            for end in (index, builder.sub(builder.add(index, count), index.type(1))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Harmless at any index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        i32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            call, [address_of(context, builder, signature, args, 0), i32(0), i32(3), i32(1)]
        )

    return types.void(array, index), emit


def _viewer(readonly: bool) -> Callable[..., Any]:
    """An array of `length` items at an address. The caller keeps that memory alive.

    A table of addresses hands a kernel any number of arrays for the price of one.
    """

    @intrinsic
    def view(_: Any, address: Any, length: Any, dtype: Any) -> Any:
        kind = types.Array(dtype.instance_type, 1, "C", readonly=readonly)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            array = context.make_array(kind)(context, builder)
            width = context.get_abi_sizeof(context.get_data_type(kind.dtype))
            width = context.get_constant(types.intp, width)
            data = builder.inttoptr(args[0], array.data.type)
            populate_array(array, data, [args[1]], [width], width, meminfo=None)
            return array._getvalue()

        return kind(types.int64, types.intp, dtype), emit

    return view


array_at, writable_array_at = _viewer(readonly=True), _viewer(readonly=False)


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of a 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, in a word that is not 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """The number of bits that are set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.uint64(types.uint64), emit


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """A float64's bits, as an int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def load_word(_: Any, source: Any, start: Any) -> Any:
    """Eight bytes of a byte array, at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args, 0, 8)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(source, start), emit


@intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`memcpy` between byte arrays; a constant `count` becomes a single move."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ends = [address_of(context, builder, signature, args, at, args[4]) for at in (0, 2)]
        cgutils.raw_memcpy(builder, *ends, args[4], 1)

    return types.void(target, to, source, start, types.intp), emit


def _streamer(size: int) -> Callable[..., Any]:
    """A copy of `size` bytes to an address so aligned, past the cache. `fence` must follow."""

    @intrinsic
    def stream(_: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vector = ir.VectorType(ir.IntType(64), size // 8).as_pointer()
            into, out_of = (
                builder.bitcast(address_of(context, builder, signature, args, at, size), vector)
                for at in (0, 2)
            )
            store = builder.store(builder.load(out_of, align=1), into, align=size)
            store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

        return types.void(target, to, source, start), emit

    return stream


stream_16_bytes, stream_line = _streamer(16), _streamer(64)


@intrinsic
def fence(_: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def touch(_: Any, address: Any) -> Any:
    """Read the byte at an address, though nothing uses it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # The optimiser drops a plain load whose value is unused, and keeps an atomic one.
        builder.load_atomic(builder.inttoptr(args[0], cgutils.voidptr_t), "acquire", 1)

    return types.void(types.intp), emit
