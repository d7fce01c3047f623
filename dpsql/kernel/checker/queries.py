"""Read a query from its scans up. No step may bring together the rows of two people."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.kernel.checker import joins
from dpsql.kernel.checker.grammar import function, is_aggregate
from dpsql.kernel.checker.joins import Joined
from dpsql.kernel.checker.origins import Origin
from dpsql.kernel.checker.scope import PERSON, Relation, Scope
from dpsql.kernel.faults import require
from dpsql.policy.model import Nobody, OneRowPerPerson
from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, call
from dpsql.sql.types import fold

_JOINS = ("", "LEFT", "FULL", "SEMI", "ANTI")
_WHOLE = (exp.Alias, exp.Select, exp.Group)
_NUMBER = exp.Window(this=call("row_number"))
_PADDED = frozenset({(0, "")})  # by a join or a grouping set inside a subquery


def read_query(query: Expr, scope: Scope) -> Relation:
    if isinstance(query, exp.SetOperation):
        return _set_operation(query, scope)
    if isinstance(query, exp.Subquery) and not query.args.get("joins"):
        return read_query(query.this, scope)
    require(type(query) is exp.Select, f"a {query.key} stands for a query")
    return _numbered(query, scope) or _select(query, scope)


def _select(query: Expr, scope: Scope) -> Relation:
    source, where, group, distinct = map(query.args.get, ("from_", "where", "group", "distinct"))
    rows = _chain(source and source.this, query.args.get("joins"), scope)
    scope = scope.beside(rows.tables)
    keys, cuts = group.expressions if group else [], [*map(query.args.get, ("limit", "offset"))]
    values = [*query.expressions, where, *keys, query.args.get("order"), *cuts]
    aggregates, windows = _read_values(values, scope)
    names = [fold(item.output_name) or str(n) for n, item in enumerate(query.expressions)]
    require(len(set(names)) == len(names), "two columns have one name")
    rows = replace(rows, ties=(*rows.ties, *scope.ties(where and where.this)))
    # A query that selects its person is read for all people, even if it is tied to an outer row.
    free = rows.free() or (rows.unbound().free() if PERSON in names else [])
    require(len(free) < 2, "a join can pair the rows of different people")
    traced = (scope.trace(item.unalias()) for item in query.expressions)
    numbered = {alias for alias, found in traced if found and found.is_number}
    require(numbered.issubset(free[0] if free else ()), "a row's number is used as a value")
    if not free:
        return Relation(dict.fromkeys(names), single=not group and (rows.single or aggregates))

    def origin(value: Expr) -> Origin | None:
        alias, found = scope.trace(value)
        if not found or alias not in free[0]:
            return None
        return replace(found, scan=(alias, found.scan), padded=found.padded and _PADDED)

    def tell_person(values: Sequence[Expr]) -> list[bool]:
        return [scope.ids.tells_person(origin(value)) for value in values]

    items, single = [item.unalias() for item in query.expressions], rows.single
    origins = [origin(item) for item in items]
    require(not any(cuts), "LIMIT or OFFSET lets one person's rows push out another's")
    for window in windows:
        apart = any(tell_person(window.args.get("partition_by") or ())) and not group
        require(apart, "a window can hold the rows of different people")
    if group or aggregates:
        common = _in_every_set(keys)
        require(any(tell_person(common)), "a group can hold the rows of different people")
        single = all(tell_person(keys))
        pairs = zip(items, origins, strict=True)
        origins = [o if i in common else o and replace(o, padded=_PADDED) for i, o in pairs]
    if distinct:
        telling = [scope.ids.tells_person(found) for found in origins]
        require(any(telling), "DISTINCT compares the rows of different people")
        single = single or all(telling)
    return Relation(dict(zip(names, origins, strict=True)), private=True, single=single)


def _in_every_set(keys: list[Expr]) -> list[Expr]:
    match keys:
        case [exp.GroupingSets(expressions=sets)] if all(type(s) is exp.Tuple for s in sets):
            return [key for key in sets[0].expressions if all(key in s.expressions for s in sets)]
    return keys


def _numbered(query: Expr, scope: Scope) -> Relation | None:
    """SELECT row_number() OVER () AS n, * FROM rows that are each a different person."""
    match query.expressions:
        case [exp.Alias() as number, exp.Star()] if number.this == _NUMBER:
            require(sum(map(bool, query.args.values())) == 2, "rows are numbered too late")
            # Without the enclosing rows, for each of which a person would get another number.
            rows = _chain(query.args["from_"].this, None, Scope(scope.ids, scope.steps))
            (table, *others), name = rows.tables.values(), fold(number.alias)
            require(table.private and table.single and not others, "a person gets several numbers")
            require(name not in table.columns, "two columns have one name")
            return replace(table, columns={name: Origin("", "", is_number=True), **table.columns})
    return None


def _set_operation(query: Expr, scope: Scope) -> Relation:
    """Rows are compared only if they have the same person, or the same key if that is all."""
    as_printed = type(query.this) in (exp.Select, exp.Subquery, type(query))
    require(as_printed and not isinstance(query.expression, exp.SetOperation), "a set is ambiguous")
    left, right = read_query(query.this, scope), read_query(query.expression, scope)
    require(left.private == right.private, "a set operation mixes private rows with others")
    require(len(left.columns) == len(right.columns), "a set operation has sides of two widths")
    columns: dict[str, Origin | None] = dict.fromkeys(left.columns)
    for (name, a), b in zip(left.columns.items(), right.columns.values(), strict=True):
        require(not any(each and each.is_number for each in (a, b)), "a set has rows' numbers")
        same = a and b and (a.table, a.column, a.cast) == (b.table, b.column, b.cast)
        if a and b and (same or scope.ids.same_kind(a, b)):
            scan = (a.scan, b.scan) if same else object()
            columns[name] = replace(a, scan=scan, padded=a.padded | b.padded)
    origins = columns.values()
    telling, distinct = [scope.ids.tells_person(o) for o in origins], query.args.get("distinct")
    if left.private and (distinct or type(query) is not exp.Union):
        # Rows that lack their person can only be used through a tie on a key. Whatever was compared
        # with such a row had that key too, and so the same person.
        require(any(telling) or all(origins), "a set operation compares different people's rows")
    return Relation(columns, left.private, single=bool(distinct) and all(telling))


def _chain(head: Expr | None, rest: Sequence[exp.Join] | None, scope: Scope) -> Joined:
    """An item of FROM, and those that are joined to it. Each can name the ones before it."""
    rows = _item(head, scope) if head else Joined({})
    for join in rest or ():
        how, on = f"{join.side}{join.kind}", join.args.get("on")
        require(how in (_JOINS if on else ("CROSS",)), "a join is of an unknown kind")
        right = _item(join.this, scope if how == "FULL" else scope.beside(rows.tables))
        both = replace(scope.beside(rows.tables).beside(right.tables), own=())
        require(not any(_read_values([on], both)), "a join's condition reads several rows")
        ties, outer = both.ties(on), joins.full if how == "FULL" else joins.one_sided
        is_inner = how in ("", "CROSS")
        joined = joins.inner(rows, right, ties) if is_inner else outer(rows, right, ties, id(join))
        rows = rows if how in ("SEMI", "ANTI") else joined
    return rows


def _item(node: Expr, scope: Scope) -> Joined:
    """A table, a subquery, or a join in parentheses."""
    in_parentheses = isinstance(node.parent, exp.Subquery)  # where the caller reads its joins
    require(in_parentheses or not node.args.get("joins"), "a join lacks its parentheses")
    if isinstance(node, exp.Table):
        name, table = node.alias_or_name, _table(node, scope)
    else:
        require(type(node) is exp.Subquery, f"a {node.key} stands for a table")
        if not node.alias and isinstance(node.this, exp.Table | exp.Subquery):
            return _chain(node.this, node.this.args.get("joins"), scope)
        name, table = node.alias or f" {id(node)}", read_query(node.this, scope)
    return Joined({fold(name): table}, single=table.single)


def _table(node: exp.Table, scope: Scope) -> Relation:
    name = fold(node.name)
    if not node.db:  # if it is no step, it is handed over by the sandbox, which has no private row
        return scope.steps.get(name, Relation({}))
    require(node.db == SOURCES and name in scope.ids.schema, "a table is not in the policy")
    entry = scope.ids.schema[name]
    if entry.table.privacy_unit == Nobody():
        return Relation(dict.fromkeys(entry.stored))
    columns = {column: Origin(name, column) for column in entry.stored}
    return Relation(columns, private=True, single=entry.table.privacy_unit == OneRowPerPerson())


def _read_values(trees: Sequence[Expr | None], scope: Scope) -> tuple[bool, list[Expr]]:
    """Whether they aggregate, and their windows. All else depends on the row and its people."""
    aggregates, windows = False, list[Expr]()
    for node in _parts(trees):
        if isinstance(node, exp.Query):
            require(not read_query(node, scope).private, "a subquery reads other people's rows")
        elif isinstance(node, exp.Column):
            alias, origin = scope.resolve(node)
            if origin and origin.is_number:  # it depends on the rows before it
                require(alias in scope.own and _is_label(node), "a row's number is used as a value")
        elif isinstance(node, exp.Window):
            windows.append(node)
        elif is_aggregate(node):  # SQL gives one of outer columns alone to the outer query
            whole = node.parent if isinstance(node.parent, exp.Filter) else node
            aliases = {scope.resolve(c)[0] for c in _parts([whole]) if isinstance(c, exp.Column)}
            is_constant = not aliases and not any(isinstance(p, exp.Query) for p in _parts([whole]))
            require(is_constant or aliases & {*scope.own}, "an aggregate is of the outer rows")
            aggregates = True
        elif isinstance(node, exp.Star | exp.Table):
            require(function(node.parent or node) == "count", "* stands for unknown columns")
    return aggregates, windows


def _parts(trees: Sequence[Expr | None]) -> list[Expr]:
    found = [tree for tree in trees if tree]
    for node in found:  # it grows
        if not isinstance(node, exp.Query | exp.Column):
            found += node.iter_expressions()
    return found


def _is_label(column: Expr) -> bool:
    """Whether a column is only selected, grouped by, partitioned by or tested for NULL."""
    match column.parent:
        case exp.Is(expression=exp.Null()) | exp.Tuple(parent=exp.GroupingSets()):
            return True
    return column.arg_key == "partition_by" or isinstance(column.parent, _WHOLE)
