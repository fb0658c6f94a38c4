"""Our Numba decorators, with the compiler options and the disk cache in one place."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from llvmlite.binding import Linkage, parse_assembly
from numba.core.caching import NullCache
from numba.core.compiler import Compiler, CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from impaqmd.fingerprint import cache_folder, fingerprint, recall, remember
from impaqmd.progress import note

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": they would defeat checks for NaN and infinity.
FASTMATH = ("contract", "reassoc", "arcp", "afn", "nsz")
OPTIONS: dict[str, Any] = {"fastmath": set(FASTMATH), "error_model": "numpy"}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_SWITCHES = (
    "OPT",
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DISABLE_INTEL_SVML",
    "ENABLE_AVX",
    "EXTEND_VARIABLE_LIFETIMES",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
)
"""The settings that Numba takes from the environment and that change its machine code."""


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, pipeline_class=_SelfContained, **OPTIONS)(function)
    if function.__module__.startswith("impaqmd."):
        compiled._cache = _Cache(function, compiled.targetoptions)
        # It takes NumPy types alone, so other packages' Numba extensions need not be imported.
        compiled._compilation_chain_init_hook = lambda: None
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate or count references."""
    return cast(Function, numba.njit(pipeline_class=_Linkable, **_INTERNAL, **OPTIONS)(function))


def formula(function: Function) -> Function:
    """A `kernel` that is always inlined into its caller's loop."""
    options = {"forceinline": True, "pipeline_class": _Linkable, **_INTERNAL, **OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class _Linkable(Compiler):
    """Compiles a kernel only as far as the code that its callers link.

    Numba would optimise it and make machine code, and do both again at each level above it.
    Nothing calls those copies, and leaving them out halves the time to compile.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        load = library._finalize_final_module

        def load_environments_alone() -> None:
            library._finalized = True
            library._get_module_for_linking()  # which it keeps
            names = (x.name for x in library._final_module.global_variables if "NumbaEnv" in x.name)
            library._final_module = parse_assembly(
                "".join(f'@"{name}" = common global ptr null\n' for name in names)
            )
            load()

        library._optimize_final_module = lambda: None
        library._finalize_final_module = load_environments_alone
        self.state.library = library
        return super().compile_extra(function)


class _SelfContained(Compiler):
    """Compiles an entry with private copies of the kernels that it calls.

    Numba links them as weak symbols, which LLVM must keep beside their inlined copies, and which
    could bind to those of another entry. Those round differently, so that events would depend on
    what a process had compiled before.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def privatise_and_optimise() -> None:
            for linked in library._final_module.functions:
                if linked.linkage == Linkage.linkonce_odr:
                    linked.linkage = Linkage.internal
            optimise()

        library._optimize_final_module = privatise_and_optimise
        self.state.library = library
        return super().compile_extra(function)


class _Cache(NullCache):
    """One file for each compiled function, named by a hash of all that its machine code depends on.

    Numba's own cache goes stale when a function in another file changes, and its numbered files
    can be mixed up when jobs with other CPUs or argument types fill it at once. Here there is no
    index to race for. A file that is damaged, or cannot be written, only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.function, self.options = function, options
        self.source = fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        content = recall(self._name(signature, context.codegen()))
        if content is None:
            _announce()
            return None
        # Machine code needs only the runtime: the compiler takes a second to import.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        try:
            remember(self._name(signature, result.codegen), dumps(result._reduce()))
        except OSError as error:
            _complain(error.strerror)

    def _name(self, signature: Any, codegen: Any) -> str:
        function = self.function
        key = (
            (function.__module__, function.__qualname__, self.source, str(signature)),
            dumps([cell.cell_contents for cell in function.__closure__ or ()]),
            codegen.magic_tuple(),  # the system, the CPU's name and its features
            (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
            [(name, sorted(x) if isinstance(x, set) else x) for name, x in self.options.items()],
            [getattr(numba.config, name) for name in _SWITCHES],
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return f"{function.__name__}-{digest}.compiled"


@cache
def _announce() -> None:
    note("Compiling for this CPU, on first use only.")


@cache
def _complain(cause: str) -> None:
    note(f"Compiled code cannot be kept in {cache_folder()} ({cause}): set NUMBA_CACHE_DIR.")
