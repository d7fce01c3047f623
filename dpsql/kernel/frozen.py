"""SQL trees are edited in place, so no tree that the kernel will run is ever handed out."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from dpsql.sql.trees import Expr, copied

_Tree = TypeVar("_Tree", bound=Expr)


class frozen_sql(Generic[_Tree]):
    """A property whose tree is built once, and copied for each use."""

    def __init__(self, build: Callable[[Any], _Tree]) -> None:
        self.build, self._key = build, f"_built_{build.__name__}"

    def __get__(self, owner: object, _: object = None) -> _Tree:
        if owner is None:
            return self  # type: ignore[return-value]
        if self._key not in vars(owner):
            vars(owner)[self._key] = self.build(owner)
        tree: _Tree = vars(owner)[self._key]
        return copied(tree)
