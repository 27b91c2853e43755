"""Compile a step of a loop only as far as its caller needs it.

numba optimises every function and makes machine code of it, and then does both again inside each caller. A step that
Python never calls needs neither, and the steps of the search lie five deep.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Step(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Callers link a copy, which they may drop once it is inlined. The original is left with nothing to emit."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (self._shared_module, "linkonce_odr"), (self._final_module, "available_externally"):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class StepCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        step = _Step(self.state.targetctx.codegen(), function.__qualname__)
        if hasattr(step, "_final_module") and hasattr(step.codegen, "_data_layout"):  # numba may rename them
            self.state.library = step
        return super().compile_extra(function)
