"""The SIMD capabilities of the CPU that Numba compiles for, which need not be the host."""

import platform

from llvmlite import binding
from numba.core import codegen, config

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_DOT_PRODUCT_IR = """
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def has_arm_dot_product(triple: str, cpu_name: str, features: str) -> bool:
    """Return whether LLVM emits `sdot` for an Arm target.

    The feature list cannot tell: it omits what the CPU's name implies, and is empty on macOS.
    """
    machine = binding.Target.from_triple(triple).create_target_machine(cpu_name, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT_IR))


def _has_feature(name: str) -> bool:
    return f"+{name}" in _FEATURES.split(",")


IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
REGISTER_BYTES = 64 if _has_feature("avx512bw") else 32 if _has_feature("avx2") else 16
REGISTER_COUNT = 32 if REGISTER_BYTES == 64 or IS_ARM else 16
if IS_ARM:
    codegen.initialize_llvm()
    _CPU_NAME = config.CPU_NAME or binding.get_host_cpu_name()
    HAS_BYTE_DOT = has_arm_dot_product(binding.get_process_triple(), _CPU_NAME, _FEATURES)
else:
    HAS_BYTE_DOT = _has_feature("avx512vnni" if REGISTER_BYTES == 64 else "avxvnni")
