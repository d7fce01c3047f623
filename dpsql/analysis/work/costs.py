"""What it can cost to evaluate an expression on one row, in about nanoseconds.

    contains(name || name, city)   →   a copy of 64 characters, then 64 × 32 comparisons

Only the query is looked at. The lengths of stored texts are private, so each is taken to be
`SHORT`; what the query makes of them is followed. Each rate is about the slowest that was
seen, on texts chosen to be hard for the engine.
"""

from collections.abc import Callable, Sequence

from sqlglot import exp

from dpsql.analysis.syntax import regex
from dpsql.analysis.syntax.calls import Call
from dpsql.analysis.syntax.functions import AGGREGATES, TEXT
from dpsql.analysis.work.amounts import Amount, evaluated, largest, total
from dpsql.analysis.work.lengths import SHORT, for_each_fraction, in_list, length_of, makes_list
from dpsql.analysis.work.sources import Sources
from dpsql.sql.trees import Expr, called, nodes
from dpsql.sql.views import Views, reached

FAILURE = 10_000  # a TRY on a row that fails: the engine raises an exception and catches it

_STEP, _CALL = 5, 100  # an operator; a cast or a function
_COPY, _SCAN, _REWRITE = 0.25, 15, 60  # for each character
_PAIR, _STATE = 0.5, 5  # for each character and each one of another text, or of a pattern
_COMBINE, _SORT = 10, 50  # for each row of a window's frame

_GATHERING = {"string_agg", "group_concat", "listagg", "list", "array_agg"}
_RUNNING = {"count", "count_star", "count_if", "countif", "sum", "avg", "mean", "min", "max"}
_RUNNING |= {"bool_and", "bool_or"}
_REWRITING = {"reverse", "strip_accents", "translate", "replace", "split_part", "lpad", "rpad"}
_SEARCHING = {"contains", "strpos", "instr", "replace", "split_part", "translate"}
_SEARCHING |= {"trim", "ltrim", "rtrim"}
_FREE = (exp.Identifier, exp.DataType, exp.Literal, exp.Null, exp.Boolean, exp.Alias, exp.Star)
_CLAUSES = (exp.From, exp.Join, exp.With, exp.Table, exp.Values)

Gathered = Callable[[Expr], Amount]  # the most rows in an aggregate's group or a window's partition
CanFail = Callable[[Expr], bool]  # of a TRY


def row_cost(query: Expr, views: Views | None = None, can_fail: CanFail = lambda _: False) -> float:
    """The cost of every expression in a query, its steps and its views, each on one row."""
    views = views or {}
    costs = Costs(Sources(query, views), lambda _: 1, can_fail)
    trees = [query, *(views[name] for name in reached(query, views) if name in views)]
    holders = (n for tree in trees for n in nodes(tree) if isinstance(n, exp.Select | exp.Join))
    return evaluated(total(costs.of(part) for each in holders for part in each.iter_expressions()))


class Costs:
    """Of the expressions of one rewritten query. A step that can fail is taken to, on every row.

    On a `naive` engine, a frame that moves is added up anew for each row.
    """

    def __init__(
        self, sources: Sources, gathered: Gathered, can_fail: CanFail, *, naive: bool = False
    ) -> None:
        self._sources, self._gathered = sources, gathered
        self._can_fail, self._naive = can_fail, naive
        self._lengths: dict[int, Amount] = {}

    def of(self, node: Expr) -> Amount:
        """Without the subqueries in it, which have rows of their own."""
        if isinstance(node, (exp.Query, *_CLAUSES)):
            return 0
        if isinstance(node, exp.Column):
            return _COPY * self.length(node)
        if called(node) == "list_aggregate":  # dpsql's own step, paid for as the list is made
            return _CALL
        return self._step(node) + total(map(self.of, node.iter_expressions()))

    def length(self, node: Expr) -> Amount:
        """How long its value can be as a text."""
        if id(node) not in self._lengths:
            self._lengths[id(node)] = SHORT  # a step may read a table of its own name
            self._lengths[id(node)] = self._length(node)
        return self._lengths[id(node)]

    def _length(self, node: Expr) -> Amount:
        if isinstance(node, exp.Column):
            return largest(map(self.length, self._sources.definitions(node))) or SHORT
        if isinstance(node, exp.Window | exp.Filter):
            return self.length(node.this)
        if isinstance(node, exp.Select):
            return largest(map(self.length, node.expressions))
        if called(node) == "list_aggregate" and (column := node.find(exp.Column)):
            lists = (n for e in self._sources.definitions(column) for n in nodes(e))
            found = largest(self._element(n) for n in lists if called(n) in _GATHERING)
            return for_each_fraction(node, found or SHORT)
        if makes_list(node):
            return self._rows_in(node) * in_list(self._element(node))
        if called(node) in _GATHERING:
            return self._rows_in(node) * self._element(node)
        return length_of(node, [self.length(part) for part in node.iter_expressions()])

    def _element(self, call: Expr) -> Amount:
        """One row's part of a list or of a joined text, with what separates it from the next."""
        return total(map(self.length, Call.of(call).arguments)) + len(", ")

    def _rows_in(self, call: Expr) -> Amount:
        whole = call.parent if isinstance(call.parent, exp.Filter) else call
        if isinstance(window := whole.parent, exp.Window) and whole.arg_key == "this":
            return _frame_rows(window) or self._gathered(window)
        return self._gathered(call)

    def _step(self, node: Expr) -> Amount:
        """The cost of the node itself, once its children have their values."""
        name = called(node)
        if isinstance(node, _FREE):
            return 0
        if name == "try" or isinstance(node, exp.Try):
            return FAILURE if self._can_fail(node) else _STEP
        if isinstance(node, exp.Window):
            return _CALL + self._frame(node)
        if isinstance(node, exp.In):
            return _STEP * len(node.expressions)
        if isinstance(node, exp.DPipe):
            return _STEP + self.length(node)
        if isinstance(node, exp.Cast):
            return _CALL + self.length(node.this)
        if isinstance(node, exp.Like | exp.ILike):
            return _search("like", [self.length(node.this), self.length(node.expression)])
        if name.startswith("regexp_") and node.expressions[1:]:
            return _regexp(node, self.length(node.expressions[0])) + _SCAN * self.length(node)
        if name in TEXT:
            lengths = [self.length(part) for part in node.expressions]
            rate = _REWRITE if name in _REWRITING else _SCAN
            return rate * largest([*lengths, self.length(node)]) + _search(name, lengths)
        if name in _GATHERING:
            return _CALL + self._element(node)
        if name in ("strftime", "strptime", "try_strptime"):
            return _CALL + _SCAN * total(map(self.length, node.expressions))
        return _CALL if name else _STEP

    def _frame(self, window: exp.Window) -> Amount:
        """For going over a row's frame anew, which only running totals are spared."""
        call, frame = Call.of(window.this), window.args.get("spec")
        if call.name not in AGGREGATES:
            return 0
        whole = not frame and not window.args.get("order")
        if whole and call.name not in _GATHERING:  # one small result for the partition
            return 0
        rows = _frame_rows(window) or self._gathered(window)
        if call.name not in _RUNNING or call.distinct or call.order:
            return rows * (_SORT + total(map(self.length, call.inputs)))
        moves = frame and (frame.text("start").upper() != "UNBOUNDED" or frame.args.get("exclude"))
        return rows * _COMBINE if moves and self._naive else 0


def _frame_rows(window: exp.Window) -> int | None:
    """The rows of a frame whose two ends are so many rows away."""
    frame = window.args.get("spec")
    if not frame or frame.text("kind").upper() != "ROWS":
        return None
    ends = [frame.text(end).upper() or "CURRENT ROW" for end in ("start", "end")]
    gaps = [end for end in ends if end != "CURRENT ROW"]
    return (
        1 + sum(map(int, gaps)) if all(gap.isdecimal() and len(gap) < 4 for gap in gaps) else None
    )


def _search(name: str, lengths: Sequence[Amount]) -> Amount:
    """For trying the second text at each place of the first."""
    if name.endswith(("like", "like_escape")):
        return lengths[0] * (_SCAN + _STATE * lengths[1])
    return _PAIR * lengths[0] * lengths[1] if name in _SEARCHING and lengths[1:] else 0


def _regexp(call: Expr, length: Amount) -> Amount:
    """A match takes every step of the pattern at each character, and may start anew at each."""
    pattern = call.expressions[1].name
    try:
        steps = regex.size(regex.parse(pattern))
    except regex.NotAllowed:  # an option says that it is plain text
        steps = len(pattern)
    is_global = called(call) == "regexp_replace" and any(
        "g" in e.name for e in call.expressions[3:]
    )
    return _CALL + length * (_STATE * steps + _CALL * is_global)
