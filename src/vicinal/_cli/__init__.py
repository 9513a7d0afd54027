"""The command line: arguments in; tables and progress out.

Imports from the rest of the package are lazy, so that `--help` loads no numerical library.
"""

from vicinal._cli.main import main

__all__ = ["main"]
