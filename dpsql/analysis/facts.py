"""What is publicly known of the rows that reach an aggregate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dpsql.analysis.binder import Binder, Types
from dpsql.policy.model import Declared
from dpsql.sql.trees import Expr, conjuncts
from dpsql.sql.types import Kind, kind


@dataclass(frozen=True)
class Facts:
    declared: Mapping[Expr, Declared]  # of each column
    types: Types
    conditions: tuple[Expr, ...]  # each is true of every row
    binder: Binder

    def given(self, condition: Expr | None) -> "Facts":
        return replace(self, conditions=(*self.conditions, *conjuncts(condition)))

    def kind(self, node: Expr) -> Kind:
        if node in self.types:
            return kind(self.types[node])
        return Kind.TEXT if node.is_string else Kind.INTEGER if node.is_int else Kind.DECIMAL
