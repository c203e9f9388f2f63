"""How Python becomes machine code here. Every private Numba name we rely on is in this file.

Compiled code differs from Python in three ways. It checks no bounds. It allocates nothing, so
the caller passes every array, results included. And a computed index never counts from the end:
``values[-1]`` works, but ``values[i]`` with a negative ``i`` is out of bounds.
"""

import gc
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, singledispatch, wraps
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import (
    caching,
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    registry,
    typed_passes,
    untyped_passes,
)
from numba.core.typing import templates
from numba.extending import lower_builtin, overload

from dendrum._interpreter import interpreted

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba would compile a function once more for each other width of integer that it is given.
widen: Any = np.int64

_PACKAGE = Path(__file__).parent


def kernel(function: Function) -> Function:
    """Compile a function on its first call, keep it on disk, and run it without the GIL."""
    if vars(numba.config)["DISABLE_JIT"]:
        return interpreted(function)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # Numba raises this when it finds no folder to write to. The kernel then runs uncached.
    with suppress(RuntimeError):
        dispatcher._cache = _SourceCache(function)
    return dispatcher


def inline(function: Function) -> Function:
    """Compile a function into each kernel that calls it. From Python it runs as plain Python."""
    _implement(function, lambda *_: function)
    return function


def inline_sum(function: Function) -> Function:
    """Like `inline`, but the function's sums may be regrouped to use vector instructions.

    The compiler settles the grouping, so a machine gives the same bits on every run.
    """
    _implement(function, lambda *_: function, fastmath={"reassoc"})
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


def primitive(typer: Callable[..., Any], name: Any) -> Callable[[Callable[..., Any]], Any]:
    """Give the function or operator ``name`` a compiled form, from a function that emits LLVM code.

    ``typer`` maps the arguments' types to a signature, or to None if they don't suit. The emitter
    takes a builder and the arguments, with each array as a function from an index to an address.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = map(partial(_addressable, context, builder), signature.args, values)
            result = emit(builder, *arguments)
            return context.get_dummy_value() if signature.return_type == types.none else result

        class Typing(templates.AbstractTemplate):
            key = staticmethod(name)

            def generic(self, arguments: Any, _: Any) -> Any:
                signature = typer(*map(types.unliteral, arguments))
                if signature is not None and signature.args not in lowered:
                    lowered.add(signature.args)
                    lower_builtin(self.key, *signature.args)(lower)
                return signature

        lowered: set[Any] = set()
        templates.infer_global(Typing.key, types.Function(Typing))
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


def processor_has(feature: str) -> bool:
    """Whether kernels are compiled for a processor with a feature, by LLVM's name for it."""
    _, _, features = registry.cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def _addressable(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)

    def address(index: Any, may_be_end: bool = False) -> Any:
        if context.enable_boundscheck:
            limit = builder.add(array.nitems, array.nitems.type(int(may_be_end)))
            cgutils.do_boundscheck(context, builder, index, limit)
        return cgutils.get_item_pointer(context, builder, kind, array, [index])

    return address


def _implement(function: Callable[..., Any], choose: Callable[..., Any], **extra: Any) -> None:
    # Calls that pass tuples of arrays copy hundreds of words unless LLVM inlines them.
    options: Any = {**_OPTIONS, "forceinline": True, **extra}
    overload(function, jit_options=options, strict=False)(wraps(function)(choose))


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(compiler_machinery.FunctionPass):
    """Treat array indices as unsigned, which drops the test for a negative one from every loop."""

    _name = "dendrum_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for step, signature in list(state.calltypes.items()):
            indexes = isinstance(step, ir.SetItem) or getattr(step, "op", None) == "getitem"
            if indexes and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[step]
                state.calltypes[step] = signature.replace(args=(array, _unsigned(index), *value))
        return True


def _unsigned(index: Any) -> types.Type:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index.types])
    return types.uintp if isinstance(index, types.Integer) else index


class _KernelLibrary(codegen.JITCodeLibrary):
    """Optimises functions lightly and the whole kernel once, where Numba does more, and twice."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                builder = self._codegen._pass_builder(opt=1)
                builder.getFunctionPassManager().run(function, builder)

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=2)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """Code that only ever runs inside its callers, and so needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for kept, dropped in zip(
            self._shared_module.functions, self._final_module.functions, strict=True
        ):
            if not kept.is_declaration:
                kept.linkage, dropped.linkage = "linkonce_odr", "available_externally"


# These serve closures, `with`, array expressions and reference counts. Kernels have none of them.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)


class _Compiler(compiler.CompilerBase):
    """Numba's compiler, cut down to shorten the wait for the first fit."""

    def define_pipelines(self) -> list[Any]:
        library = _InlineLibrary if self.state.flags.forceinline else _KernelLibrary
        self.state.library = library(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnsignedIndices, typed_passes.NopythonRewrites)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        # Compiling makes millions of small objects, which the collector would go over many times.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


# Without its runtime, Numba counts no references, which costs up to a fifth of a small loop.
_OPTIONS: Any = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}


class _LabelledFiles(caching.IndexDataCacheFile):
    """Cache files that say what they hold.

    Numba writes its index first and reuses file names. So after a full disk, a kill or a race
    between processes, the index can point to old code, or to code for other types.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None


class _SourceCache(caching.FunctionCache):
    """A cache that also expires when a callee changes. Numba's watches the kernel's file alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folder = Path(inspect.getfile(function)).parent
        # A kernel calls only into its own folder and the engine.
        stamp = (_digest(folder), _digest(_PACKAGE / "engine", "**/*.py"), _digest(_PACKAGE))
        self._cache_file = _LabelledFiles(
            self._cache_path, self._impl.filename_base, (*stamp, vars(numba.config)["BOUNDSCHECK"])
        )

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk is no reason to lose a fit.
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _digest(folder: Path, pattern: str = "*.py") -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob(pattern)))
    return hashlib.sha256(sources).hexdigest()
