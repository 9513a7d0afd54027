"""Runs peer libraries that have no build for this Python in a second interpreter.

That interpreter is $VICINAL_PEER_PYTHON, by default the one in `.venv-peers`. It runs this file,
and imports the peer functions from `benchmarks/peers/`, so neither may use newer syntax.
"""

import atexit
import os
import pickle
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

DEFAULT_PEER_PYTHON = Path(__file__).resolve().parents[1] / ".venv-peers" / "bin" / "python"


@cache
def start_peer_process() -> subprocess.Popen:
    python = Path(os.environ.get("VICINAL_PEER_PYTHON", DEFAULT_PEER_PYTHON))
    if not python.exists():
        raise SystemExit(
            f"The peer interpreter {python} does not exist. Create it as docs/benchmarks.md "
            "describes, or set VICINAL_PEER_PYTHON."
        )
    process = subprocess.Popen([python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def call_peer(function_name: str, *args, **kwargs):
    """Call "module:function" in the peer interpreter. Arguments and result are pickled."""
    process = start_peer_process()
    pickle.dump((function_name, args, kwargs), process.stdin)
    process.stdin.flush()
    try:
        return pickle.load(process.stdout)
    except EOFError:
        raise SystemExit(f"{function_name} failed in the peer interpreter.") from None


def process_requests() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as responses:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what peers print is not a response
        while sys.stdin.buffer.peek(1):
            function_name, args, kwargs = pickle.load(sys.stdin.buffer)
            module_name, name = function_name.split(":")
            pickle.dump(getattr(import_module(module_name), name)(*args, **kwargs), responses)
            responses.flush()


if __name__ == "__main__":
    process_requests()
