"""pandas, Polars and Arrow frames, as tables of a policy and as answers."""

import importlib

from dpsql.errors import InterfaceError


def require(library: str, purpose: str) -> None:
    try:
        importlib.import_module(library)
    except ImportError:
        raise InterfaceError(
            f"{purpose} needs {library}. Run `pip install {library}`, or install dpsql with its "
            "`frames` extra."
        ) from None
