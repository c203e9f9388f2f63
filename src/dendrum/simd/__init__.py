"""SIMD for kernels. `lanes` defines each operation in NumPy, and `llvm` compiles it."""

from dendrum.simd import lanes, llvm

__all__ = ["lanes", "llvm"]
