"""The `vicinal compile` command."""

lazy from numba.core import event

from vicinal._cli.context import CommandContext
from vicinal._utils.formatting import format_count
lazy from vicinal._batch.warm_up import compile_kernels


def run_compile(context: CommandContext) -> None:
    """Fill the JIT cache, so that later runs compile nothing. Useful in a Dockerfile."""
    with event.install_recorder("numba:compile") as recorder:
        compile_kernels()
    count = sum(record.is_start for _, record in recorder.buffer)
    context.print_result(
        f"Compiled {format_count(count, 'function')}." if count else "The JIT cache is complete.",
        result={"compiled": count},
    )
