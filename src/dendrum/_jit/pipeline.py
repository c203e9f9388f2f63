"""Numba's compiler, tuned for kernels through its private parts.

It makes kernels faster, and quicker to compile. They give the same results without it.
"""

import gc
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import (
    codegen,
    compiler,
    compiler_machinery,
    cpu,
    ir,
    typed_passes,
    untyped_passes,
)
from numba.extending import overload

from dendrum._jit.notices import warn_of_plain_compiler


def options() -> dict[str, Any]:
    """The options for `numba.njit` that select this compiler."""
    # Without its runtime, Numba counts no references, which costs up to a fifth of a small loop.
    flags = {"_nrt": False, "no_cfunc_wrapper": True}
    if unknown := [name for name in flags if not hasattr(cpu.CPUTargetOptions, name)]:
        raise KeyError(*unknown)
    return {**flags, "pipeline_class": lambda *state: _working_compiler()(*state)}


@cache
def _working_compiler() -> Any:
    """Our compiler if it gets a small kernel right, or else Numba's own.

    The trial waits until something has to be compiled, so loading shipped code doesn't pay for it.
    """
    trial: Any = {**options(), "pipeline_class": _Compiler}

    def helper(values: Any, index: int) -> int:
        return values[index] + values[-1]

    def kernel(values: Any) -> int:
        return helper(values, len(values) - 2)

    try:
        overload(helper, {**trial, "forceinline": True}, strict=False)(lambda *_: helper)
        if numba.njit(**trial)(kernel)(np.arange(4)) != 5:
            raise ArithmeticError("a trial kernel gave a wrong answer")
    except Exception as error:
        warn_of_plain_compiler(error)
        return compiler.Compiler
    return _Compiler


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

    def _finalize_specific(self) -> None:
        # For most x86 processors, LLVM would turn conditional moves back into branches, which our
        # data make unpredictable. A binary search then takes five times as long. The option holds
        # for the whole process, so it is put back. LLVM ignores one that it doesn't know.
        llvm.set_option("dendrum", "-x86-cmov-converter=false")
        try:
            super()._finalize_specific()
        finally:
            llvm.set_option("dendrum", "-x86-cmov-converter=true")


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
