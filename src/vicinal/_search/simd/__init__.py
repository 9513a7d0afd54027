"""Explicit SIMD operations for Numba kernels, emitted as LLVM IR."""
