"""How Python becomes machine code here.

Compiled code differs from Python in three ways. It checks no bounds. It allocates nothing, so
the caller passes every array, results included. And a computed index never counts from the end:
``values[-1]`` works, but ``values[i]`` with a negative ``i`` is out of bounds.

This file keeps to Numba's API for extensions. `pipeline` and `cache` use its private parts to save
time, and when a new Numba has changed those, kernels do without them.
"""

from collections.abc import Callable
from functools import partial, singledispatch, wraps
from importlib import import_module
from inspect import Parameter, Signature
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils, imputils
from numba.extending import lower_builtin, overload, type_callable

from dendrum._interpreter import interpreted
from dendrum._jit import notices
from dendrum._jit.processors import processor_has as processor_has

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba would compile a function once more for each other width of integer that it is given.
widen: Any = np.int64

# Numba would pack the arguments into a tuple if a primitive's parameters were `*arguments`.
_PRIMITIVE_PARAMETERS = Signature(
    [Parameter(f"argument_{n}", Parameter.POSITIONAL_OR_KEYWORD, default=None) for n in range(10)]
)

_OPTIONS: Any = {"error_model": "numpy"}
try:
    _OPTIONS |= import_module("dendrum._jit.pipeline").options()
except Exception as error:
    notices.warn_of_plain_compiler(error)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, keep it on disk, and run it without the GIL."""
    if vars(numba.config)["DISABLE_JIT"]:
        return interpreted(function)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        import_module("dendrum._jit.cache").attach(dispatcher)
    except Exception as error:
        # Numba's public cache is no substitute, since it can run stale or damaged code.
        notices.warn_of_no_cache(error)
    return dispatcher


def inline(function: Function) -> Function:
    """Compile a function into each kernel that calls it. From Python it runs as plain Python."""
    _implement(function, lambda *_: function)
    return function


def by_type(declaration: Function) -> Any:
    """Declare an inline function whose body depends on the class of its first argument.

    This is `functools.singledispatch` for named tuples, settled while compiling, so a kernel
    holds only the bodies it uses. Add a body with ``@declaration.register(SomeTuple)``; a class
    with none gets the declaration's own.
    """
    generic = singledispatch(declaration)
    _implement(generic, lambda first, *_: generic.dispatch(first.instance_class))
    return generic


def _implement(function: Callable[..., Any], choose: Callable[..., Any]) -> None:
    # Calls that pass tuples of arrays copy hundreds of words unless LLVM inlines them.
    options: Any = {**_OPTIONS, "forceinline": True}
    overload(function, jit_options=options, strict=False)(wraps(function)(choose))


def primitive(typer: Callable[..., Any], name: Any) -> Callable[[Callable[..., Any]], Any]:
    """Give the function or operator ``name`` a compiled form, from a function that emits LLVM code.

    ``typer`` maps the arguments' types to a signature, or to None if they don't suit. The emitter
    takes a builder and the arguments, with each array as a function from an index to an address.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds = typer(*signature.args).args
            values = map(partial(context.cast, builder), values, signature.args, kinds)
            result = emit(builder, *map(partial(_addressable, context, builder), kinds, values))
            return context.get_dummy_value() if signature.return_type == types.none else result

        def find_signature(*arguments: Any) -> Any:
            given = tuple(map(types.unliteral, arguments))
            if (signature := typer(*given)) is None:
                return None
            if given not in lowered:
                lowered.add(given)
                lower_builtin(name, *given)(lower)
            # Numba would refuse some casts, such as a number to lanes, so `lower` makes them.
            return signature.return_type(*given)

        lowered: set[Any] = set()
        vars(find_signature)["__signature__"] = _PRIMITIVE_PARAMETERS
        type_callable(name)(lambda _: find_signature)
        return emit

    return define


def leading_zeros(word: int) -> int:
    """The number of zeros above the highest set bit of a 64-bit integer."""
    return 64 - (int(word) % 2**64).bit_length()


def trailing_zeros(word: Any) -> int:
    """The position of the lowest set bit of a 64-bit integer other than 0."""
    return (int(word) & -int(word)).bit_length() - 1


@primitive(lambda _: types.int64(types.int64), leading_zeros)
def _leading_zeros(builder: Any, word: Any) -> Any:
    return builder.ctlz(word, cgutils.false_bit)


@primitive(lambda _: types.int64(types.int64), trailing_zeros)
def _trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, cgutils.true_bit)


def span(array: Any, start: int, stop: int) -> Any:
    """``array[start:stop]``, where both are known to be in range, so that neither is checked.

    The checks of a slice take a dozen instructions, which tells in a node of three rows.
    """
    return array[start:stop]


def onward(array: Any, start: int) -> Any:
    """``array[start:]``, unchecked as a `span` is."""
    return array[start:]


type_callable(span)(lambda _: lambda array, start, stop: array(array, types.int64, types.int64))
type_callable(onward)(lambda _: lambda array, start: array(array, types.int64))


@lower_builtin(span, types.Array, types.int64, types.int64)
@lower_builtin(onward, types.Array, types.int64)
def _lower_span(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (whole, start, *stop) = signature.return_type, values
    part = context.make_array(kind)(context, builder, whole)
    part.data = _addressable(context, builder, kind, whole)(start, may_be_end=True)
    part.nitems = builder.sub(stop[0] if stop else part.nitems, start)
    part.shape = cgutils.pack_array(builder, [part.nitems])
    return imputils.impl_ret_borrowed(context, builder, kind, part._getvalue())  # noqa: SLF001


def _addressable(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    if not isinstance(kind, types.Array):
        # LLVM's own types don't say whether an integer has a sign.
        value.kind = kind
        return value
    array = context.make_array(kind)(context, builder, value)

    def address(index: Any, may_be_end: bool = False) -> Any:
        if context.enable_boundscheck:
            limit = builder.add(array.nitems, array.nitems.type(int(may_be_end)))
            cgutils.do_boundscheck(context, builder, index, limit)
        return cgutils.get_item_pointer(context, builder, kind, array, [index])

    return address
