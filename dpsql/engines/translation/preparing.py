"""Bring a measurement's tree into the fewer shapes that are translated."""

from sqlglot import exp

from dpsql.analysis.syntax.calls import GROUPING
from dpsql.sql.chains import balanced
from dpsql.sql.trees import Expr, called, copied, named, nodes, substitute
from dpsql.sql.views import keep_apart

# The functions that sqlglot knows in dpsql's own templates. An analyst's are all kept as written.
_CALLS: dict[type[Expr], str] = {
    **{node: node.key for node in (exp.Count, exp.Sum, exp.Min, exp.Max, exp.Abs, exp.Sign)},
    **{node: node.key for node in (exp.Coalesce, exp.Least, exp.Greatest, exp.Try, exp.IsNan)},
    **{node: node.key for node in (exp.Ceil, exp.Floor, exp.Trunc, exp.Sqrt, exp.Log)},
    exp.TimeToUnix: "epoch",
    exp.BitwiseOrAgg: "bit_or",
    exp.BitwiseCount: "bit_count",
}
_APART = "apart"


def prepared(query: Expr) -> Expr:
    query = copied(query)
    for node in reversed(nodes(query)):
        if name := _CALLS.get(type(node)):
            parts = [node.args.get("this"), node.args.get("expression"), *node.expressions]
            if name == "log":  # only log2 is used
                name, parts = f"log{node.this.name}", parts[1:]
            node.replace(exp.Anonymous(this=name, expressions=[p for p in parts if p]))
        elif isinstance(node, exp.Is) and _exists_is_true(node):  # so that it can be a join
            node.replace(node.this)
        elif isinstance(node, exp.Select):
            _group_sets_of_columns(node)
            _distinct_as_groups(node)
        elif (shallow := balanced(node)) is not node:
            node.replace(shallow)
    return query


def _exists_is_true(test: exp.Is) -> bool:
    return isinstance(test.this, exp.Exists) and test.expression == exp.true()


def _group_sets_of_columns(query: exp.Select) -> None:
    """Give each key of GROUPING SETS a column of its own first.

    An engine takes keys that simplify alike for one. It could then put NULL for the person, in a
    set that leaves out a key such as `CASE WHEN TRUE THEN id END`.
    """
    group = query.args.get("group")
    if not group or not (sets := group.find(exp.GroupingSets)):
        return
    keys = dict.fromkeys(copied(key) for each in sets.expressions for key in each.expressions)
    columns = {key: f"key_{n}" for n, key in enumerate(keys)}
    inputs: dict[Expr, str] = {}

    def key_column(node: Expr) -> Expr | None:
        return exp.column(columns[node], _APART) if node in columns else None

    def input_column(node: Expr) -> Expr | None:
        if not isinstance(node, exp.Column):
            return None
        return exp.column(inputs.setdefault(copied(node), f"input_{len(inputs)}"), _APART)

    for item in query.expressions:
        value = item.unalias()
        is_of_keys = value in columns or called(value) in GROUPING
        value.replace(substitute(value, key_column if is_of_keys else input_column))
    for each in sets.expressions:
        each.set("expressions", [key_column(key) for key in each.expressions])
    inner = exp.Select(expressions=[named(*pair) for d in (columns, inputs) for pair in d.items()])
    keep_apart(inner)
    for clause in ("from_", "joins", "where"):
        inner.set(clause, query.args.pop(clause, None))
    alias = exp.TableAlias(this=exp.to_identifier(_APART))
    query.set("from_", exp.From(this=exp.Subquery(this=inner, alias=alias)))


def _distinct_as_groups(query: exp.Select) -> None:
    """After DISTINCT an order can name only what is selected, and not a text by its bytes."""
    if query.args.get("distinct") and query.args.get("order") and not query.args.get("group"):
        query.set("distinct", None)
        query.set("group", exp.Group(all=True))
