"""Infrastructure shared by every package: JIT compilation, threads, warnings, formatting."""
