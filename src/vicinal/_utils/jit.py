"""JIT compilation of kernels, and their disk cache.

Kernels release the GIL and cannot allocate. Numba optimizes and compiles each function that it
meets, and then again inside every caller; here only the outermost kernel is, which is faster.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import njit
from numba.core import caching, codegen, compiler, registry, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock

type Kernel = Any  # a Numba dispatcher, which has no type hints

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_UNUSED_PASSES = (  # for closures, array expressions and other features that no kernel has
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.DeadBranchPrune,
    untyped_passes.InlineInlinables,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,  # inserts `del` statements, for reference counting
)


def jit_kernel(
    function: Callable[..., Any] | None = None, *, vectorize: bool = True, **options: Any
) -> Kernel:
    """Compile `function` on first call and cache it on disk.

    `vectorize=False` compiles faster, with light optimization and no loop vectorizer or unroller.
    It suits kernels that use explicit SIMD or have no hot loop.
    """
    if function is None:
        return lambda function: jit_kernel(function, vectorize=vectorize, **options)
    pipeline = _create_pipeline(_KernelLibrary if vectorize else _ExplicitSimdLibrary)
    kernel = njit(**_OPTIONS | options, pipeline_class=pipeline)(function)
    with suppress(RuntimeError):  # no directory is writable: compile in every process
        kernel._cache = KernelCache(function)
    return kernel


def is_cache_writable() -> bool:
    try:
        KernelCache(is_cache_writable)
    except RuntimeError:
        return False
    return True


def load_cached(kernel: Kernel, args: tuple[Any, ...]) -> bool:
    """Return whether `kernel(*args)` needs no compilation, loading it from disk if it is there."""
    signature = tuple(kernel.typeof_pyval(arg) for arg in args)
    with global_compiler_lock:
        if signature in kernel.overloads:
            return True
        if kernel._cache.load_overload(signature, kernel.targetctx) is None:
            return False
        kernel.compile(signature)
        return True


def inline_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` into each call site in a kernel. From Python it is interpreted."""
    return _define_callee(function, forceinline=True)


def nested_kernel(function: Callable[..., Any]) -> Kernel:
    """Like `inline_kernel`, for a large function: its call sites share one copy."""
    return _define_callee(function, forceinline=False)


class _Callee(registry.CPUDispatcher):
    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)


def _define_callee(function: Callable[..., Any], forceinline: bool) -> Kernel:
    options = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": forceinline}
    return _Callee(function, targetoptions=options, pipeline_class=_create_pipeline(_CalleeLibrary))


class _KernelLibrary(codegen.JITCodeLibrary):
    """Optimizes a kernel and all of its callees in a single pass."""

    optimizes_loops = True

    def add_linking_library(self, library: codegen.CodeLibrary) -> None:
        super().add_linking_library(library)
        if isinstance(library, _CalleeLibrary):
            self._linking_libraries += dict.fromkeys(library._linking_libraries)

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:  # a callee
                function.linkage = binding.Linkage.internal  # lets LLVM drop unused arguments
        tuning = binding.create_pipeline_tuning_options(
            speed_level=3 if self.optimizes_loops else 1
        )
        tuning.loop_vectorization = tuning.loop_unrolling = self.optimizes_loops
        tuning.slp_vectorization = False
        pass_builder = binding.create_pass_builder(self._codegen._tm, tuning)
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)


class _ExplicitSimdLibrary(_KernelLibrary):
    optimizes_loops = False


class _CalleeLibrary(_KernelLibrary):
    """Holds the unoptimized IR of one function for a kernel to link, and no machine code."""

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> _CalleeLibrary:
        return self  # receives `set_env`, which has no machine code to write to

    def set_env(self, name: str, environment: Any) -> None:
        pass


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The compiler allocates enough objects to set off full collections, which free little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _create_pipeline(library_class: type[_KernelLibrary]) -> type[compiler.Compiler]:
    class Pipeline(compiler.Compiler):
        def compile_extra(self, function: Callable[..., Any]) -> Any:
            self.state.library = library_class(
                self.state.targetctx.codegen(), function.__qualname__
            )
            self.state.library.enable_object_caching()
            with _pause_garbage_collection():
                return super().compile_extra(function)

        def define_pipelines(self) -> list[Any]:
            [manager] = super().define_pipelines()
            manager.passes = [each for each in manager.passes if each[0] not in _UNUSED_PASSES]
            manager.finalize()
            return [manager]

    return Pipeline


@cache
def hash_package_sources() -> bytes:
    """Return a digest of every source file of the package."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class KernelCache(caching.FunctionCache):
    """Numba's function cache with three changes.

    It is keyed on the whole package, because Numba does not notice an edit to a callee in another
    file. Each signature has its own index file, so concurrent processes cannot overwrite each
    other's entries. A corrupt file or a full disk only costs a compilation.
    """

    def _select_index_file(self, signature: Any, target: Any) -> None:
        name = hashlib.sha256(repr((signature, target.magic_tuple())).encode()).hexdigest()[:16]
        base = f"{self._impl.filename_base}.{name}"
        stamp = hash_package_sources()
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._select_index_file(signature, context.codegen())
        with suppress(Exception):  # unpickling corrupt bytes can raise anything
            # The public method first imports all of Numba's compiler, which loading does not need.
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._select_index_file(signature, result.codegen)
        with suppress(OSError):
            self.flush()
            super().save_overload(signature, result)
