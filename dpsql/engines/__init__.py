"""Running SQL and reading sources. No privacy logic lives here."""

from collections.abc import Callable
from typing import Any

Engine = Callable[..., list[tuple[Any, ...]]]  # runs a query, with the tables that come with it
