"""Numba's compiler, less the work that kernels do not need: they count no references, and have no array expressions.

Numba optimises each function and makes its machine code, and then does both again in every function that calls it. Here
only a function that Python calls goes through those stages, and only once.
"""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes, untyped_passes

NEEDLESS = {
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.NopythonRewrites,
}


class _Whole(codegen.JITCodeLibrary):
    def finalize(self) -> None:
        """LLVM links only the functions that are wanted by then, so each library must follow all that call it."""
        callees_first: dict[Any, None] = {}

        def visit(libraries: list[Any]) -> None:
            for library in libraries:
                if library not in callees_first:
                    visit(library._linking_libraries if isinstance(library, _Part) else [])
                    callees_first[library] = None

        visit(self._linking_libraries)
        self._linking_libraries: list[Any] = list(reversed(callees_first))
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=2)
        builder.getModulePassManager().run(self._final_module, builder)


class _Part(_Whole):
    """LLVM code that is only ever linked into other code."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def finalize(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Lower(lowering.Lower):
    def delvar(self, name: str) -> None:
        """Clearing a variable serves only to count references."""


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "beliefnet_lowering", _Lower


class KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        passes = [(_Lowering if x is typed_passes.NativeLowering else x, why) for x, why in pipeline.passes]
        pipeline.passes = [(each, why) for each, why in passes if each not in NEEDLESS]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        library = _Part if self.state.flags.no_cpython_wrapper else _Whole
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # a compilation makes millions of objects, and little garbage
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
