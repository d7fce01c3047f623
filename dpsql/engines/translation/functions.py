"""Calls of scalar functions: a special case, a formula, a primitive, or else nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce

from dpsql.engines.translation import moments, patterns
from dpsql.engines.translation.casts import key_text
from dpsql.engines.translation.comparisons import in_one_type
from dpsql.engines.translation.formulas import FORMULAS, SYNONYMS
from dpsql.engines.translation.primitives import ANY, PRIMITIVES
from dpsql.engines.translation.values import Unsupported, Value, extent, is_exact, no_lists
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import call, literal
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

Values = Sequence[Value]

_OWN_TYPE = {"hash", "md5_number_lower", "row", "list_sort"}  # DuckDB's is of no use for these
_OF_LISTS = {"list_sort", "list_aggregate"}
_TO_WHOLE = {"floor": "double_floor", "ceil": "double_ceil", "trunc": "toward_zero"}
_TO_WHOLE |= {"round": "nearest"}


def called_with(writer: Writer, written: str, values: Values) -> Value:
    name = SYNONYMS.get(written, written)
    if writer.arguments is not None:
        return _call(writer, name, values)
    try:
        no_lists([] if name in _OF_LISTS else values)
        result = _call(writer, name, values)
    except Unsupported as error:
        if str(error).strip("`") in PRIMITIVES.keys() | {name}:
            raise Unsupported(f"`{written}`") from None
        raise
    if name in _OWN_TYPE:
        return result
    type_ = writer.type_of(name, values)
    if type_ == "INTERVAL" and kind(result.type) in NUMBERS:
        return moments.as_interval(writer, result)
    return writer.cast(result, type_)


def is_like(writer: Writer, values: Values, *, folded: bool) -> Value:
    text, pattern, *escape = (writer.cast(value, "VARCHAR") for value in values)
    written = patterns.like(pattern.text, "".join(each.text or "" for each in escape))
    if folded:
        lower = writer.constant(call("lower", literal(written)))
        return writer.formula("is_like(lower($0), $1)", text, lower)
    return writer.primitive("is_like", text, writer.literal(written))


def _call(writer: Writer, name: str, values: Values) -> Value:
    if name in _SPECIAL:
        return _SPECIAL[name](writer, values)
    if options := _formulas().get((name, len(values))):
        fitting = (each for each in options if _fits(values[0], each[0][0]))
        types, text = next(fitting, options[-1])
        pairs = zip(values, types, strict=True)
        return writer.formula(text, *(v if _fits(v, t) else writer.cast(v, t) for v, t in pairs))
    if name in PRIMITIVES:
        return writer.primitive(name, *values)
    raise Unsupported(f"`{name}`")


@cache
def _formulas() -> dict[tuple[str, int], list[tuple[list[str], str]]]:
    found: dict[tuple[str, int], list[tuple[list[str], str]]] = {}
    for signature, text in FORMULAS.items():
        name, listed = signature.removesuffix(")").split("(")
        types = listed.split(", ")
        found.setdefault((name, len(types)), []).append((types, text))
    return found


def _fits(value: Value, type_: str) -> bool:
    families = {ANY: True, "EXACT": is_exact(value.type), "MOMENT": kind(value.type) in MOMENTS}
    return families.get(type_, value.type == type_)


def _chosen(name: str, writer: Writer, values: Values) -> Value:
    """COALESCE, LEAST and GREATEST, which all skip NULLs."""
    first, *rest = alike = in_one_type(writer, values)
    if not rest:
        return first
    lead = first.sql if name == "coalesce" else writer.sortable(first)
    sql = f"{name}({', '.join([lead, *(each.sql for each in rest)])})"
    return Value(sql, first.type, digits=max(each.digits for each in alike))


def _whole(name: str, writer: Writer, values: Values) -> Value:
    """FLOOR, CEIL, TRUNC and ROUND."""
    type_, (value, *places) = writer.type_of(name, values), values
    if kind(type_) is Kind.FLOAT:
        if not places:
            return writer.formula(f"{_TO_WHOLE[name]}($0)", value)
        there, back = "*/" if (count := _count(places[0])) >= 0 else "/*"
        text = f"finite_or({_TO_WHOLE[name]}($0 {there} $1) {back} $1, $0)"
        return writer.formula(
            text, writer.cast(value, "DOUBLE"), writer.literal(10.0 ** abs(count))
        )
    if name == "round":
        count = _count(places[0]) if places else 0
        return writer.primitive("rounded", value, writer.literal(count), type_=type_)
    if places:
        raise Unsupported(f"`{name}` of a decimal to a number of places")
    if not extent(value.type).scale:
        return value

    def toward(inner: Writer, named: Values) -> Value:
        down, up = (inner.primitive(f"exact_{w}", *named, type_=type_) for w in ("floor", "ceil"))
        if name == "trunc":
            return inner.formula("CASE WHEN $0 < 0 THEN $1 ELSE $2 END", *named, up, down)
        return down if name == "floor" else up

    return writer.sharing([value], toward, [3 if name == "trunc" else 1])


def _count(places: Value) -> int:
    if kind(places.type) is not Kind.INTEGER or not places.text or abs(int(places.text)) > 38:
        raise Unsupported("rounding to a number of places that is not a constant within ±38")
    return int(places.text)


def _concat(writer: Writer, values: Values) -> Value:
    texts = [writer.formula("coalesce(CAST($0 AS VARCHAR), '')", value) for value in values]
    return _joined(writer, texts)


def _concat_ws(writer: Writer, values: Values) -> Value:
    gap, *rest = (writer.cast(value, "VARCHAR") for value in values)
    texts = [writer.formula("coalesce($0 || $1, '')", gap, each) for each in rest]
    return writer.formula("substring($0, length($1) + 1)", _joined(writer, texts), gap)


def _row(writer: Writer, values: Values) -> Value:
    """Several values as one text, which is all that COUNT(DISTINCT (a, b)) needs of them."""
    marked = "coalesce(length($0) || ':' || $0, '-')"
    return _joined(writer, [writer.formula(marked, key_text(writer, each)) for each in values])


def _joined(writer: Writer, texts: Values) -> Value:
    if len(texts) > 8:  # so that it is not nested as deeply as it is long
        half = len(texts) // 2
        texts = [_joined(writer, texts[:half]), _joined(writer, texts[half:])]
    return reduce(lambda a, b: writer.primitive("joined", a, b), texts)


def _substring(writer: Writer, values: Values) -> Value:
    text, *numbers = values
    start, length, *_ = [
        *(int(n.text or -1) if n.type == "INTEGER" else -1 for n in numbers),
        2**29,
    ]
    if 0 < start <= 2**29 and 0 <= length <= 2**29:
        return writer.primitive("slice", text, writer.literal(start), writer.literal(length))
    return writer.formula(
        "spanning($0, place($0, $1), $2)", *values, *[writer.literal(2**32 - 1)][len(numbers) - 1 :]
    )


def _regexp(writer: Writer, values: Values, *, whole: bool) -> Value:
    text, pattern, *options = values
    if options:
        raise Unsupported("a regular expression with options")
    end, backtracks = writer.dialect.end_of_text, writer.dialect.backtracks
    written = patterns.regular(pattern.text, end, whole=whole, backtracks=backtracks)
    return writer.primitive("matches", text, writer.literal(written))


def _not_like(writer: Writer, values: Values, *, folded: bool) -> Value:
    return writer.formula("NOT $0", is_like(writer, values, folded=folded))


def _list_aggregate(writer: Writer, values: Values) -> Value:
    listed, name, *rest = values
    statistic = SYNONYMS.get(name.text or "", name.text)
    element = listed.type.removesuffix("[]")
    if element == "INTERVAL":
        listed, element = replace(listed, type="BIGINT[]"), "BIGINT"
    if statistic == "mode" and kind(element) is not Kind.OTHER:
        return writer.primitive("commonest", listed, type_=element)
    is_rounded = kind(element) is Kind.DECIMAL and statistic in ("median", "quantile_cont", "mad")
    if kind(element) not in NUMBERS or not all(kind(each.type) in NUMBERS for each in rest):
        raise Unsupported(f"`{name.text}` of one person's values of type {element}")
    if statistic == "sum":
        return writer.primitive("total", listed, type_=writer.type_of("sum", [Value("", element)]))
    result = _call(writer, f"list_{statistic}", [listed, *rest])
    if not is_rounded:
        return result
    unit = writer.literal(10.0 ** extent(element).scale)  # DuckDB cuts off the rest
    return writer.formula("toward_zero(nearest($0 * $1 * 1e4) / 1e4) / $1", result, unit)


def _element(writer: Writer, values: Values) -> Value:
    return writer.primitive("ranked", *values, type_=values[0].type.removesuffix("[]"))


def _typed(name: str, type_: str, writer: Writer, values: Values) -> Value:
    return writer.primitive(name, *values, type_=type_)


_SPECIAL: dict[str, Callable[[Writer, Values], Value]] = {
    **{name: partial(_chosen, name) for name in ("coalesce", "least", "greatest")},
    **{name: partial(_whole, name) for name in _TO_WHOLE},
    "concat": _concat,
    "concat_ws": _concat_ws,
    "row": _row,
    "substring": _substring,
    "regexp_matches": partial(_regexp, whole=False),
    "regexp_full_match": partial(_regexp, whole=True),
    "like_escape": partial(is_like, folded=False),
    "ilike_escape": partial(is_like, folded=True),
    "not_like_escape": partial(_not_like, folded=False),
    "not_ilike_escape": partial(_not_like, folded=True),
    "date_part": moments.date_part,
    "date_trunc": moments.date_trunc,
    "date_diff": moments.date_diff,
    "date_sub": moments.date_sub,
    "strftime": moments.strftime,
    "timezone": moments.timezone,
    "list_sort": lambda _, values: values[0],  # no primitive depends on a list's order
    "list_aggregate": _list_aggregate,
    # For formulas alone.
    "zone": lambda writer, _: moments.zone(writer, writer.oracle.zone),
    "as_micros": lambda _, values: moments.as_micros(values[0]),
    "element": _element,
    "double_total": partial(_typed, "total", "DOUBLE"),
    "text_to_whole": partial(_typed, "text_to_exact", "BIGINT"),
}
