"""Our Numba decorators, with the compiler options, the disk cache and the kernels' records."""

import gc
import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite
import numba
import numpy as np
from llvmlite.binding import Linkage, parse_assembly
from numba.core.caching import NullCache
from numba.core.compiler import Compiler, CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numpy.typing import NDArray

from impaqmd.fingerprint import cache_folder, fingerprint, recall, remember
from impaqmd.progress import note

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any

# No "nnan" or "ninf": they would defeat checks for NaN and infinity.
FASTMATH = ("contract", "reassoc", "arcp", "afn", "nsz")
OPTIONS: dict[str, Any] = {"fastmath": set(FASTMATH), "error_model": "numpy"}
_ALIGNMENT = 64  # The length of a cache line [bytes].
_note_once = cache(note)
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
# The settings that Numba takes from the environment and that change its machine code.
_SWITCHES = ["OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DISABLE_INTEL_SVML", "ENABLE_AVX"]
_SWITCHES += ["EXTEND_VARIABLE_LIFETIMES", "LLVM_REFPRUNE_FLAGS", "LLVM_REFPRUNE_PASS"]
_SWITCHES += ["LOOP_VECTORIZE", "SLP_VECTORIZE"]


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


def record(**values: Any) -> Record:
    """Named constants and tables, in the form that kernels take by reference."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    kind = np.dtype([(name, a.dtype, a.shape) for name, a in arrays.items()], align=True)
    return np.array([tuple(arrays.values())], kind)[0]


def records(count: int, /, **fields: tuple[Any, Any]) -> NDArray[Any]:
    """Zeroed records with these (type, shape) fields. Each record starts on a cache line."""
    packed = np.dtype([(name, *kind) for name, kind in fields.items()], align=True)
    formats = [packed[name] for name in fields]
    size = -(-packed.itemsize // _ALIGNMENT) * _ALIGNMENT
    kind = np.dtype({"names": list(fields), "formats": formats, "itemsize": size}, align=True)
    raw = np.zeros(size * count + _ALIGNMENT, np.uint8)  # Most of it is never touched.
    skip = -raw.ctypes.data % _ALIGNMENT
    return raw[skip : skip + size * count].view(kind)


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
        thresholds = gc.get_threshold()
        gc.set_threshold(0)  # Looking for garbage would take a fifth of the time.
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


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
            _note_once("Compiling for this CPU, on first use only.")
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
            cause = f"Compiled code cannot be kept in {cache_folder()} ({error.strerror})"
            _note_once(f"{cause}: set NUMBA_CACHE_DIR.")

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
