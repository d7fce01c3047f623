"""Functions in terms of other functions and of primitives.

A name is looked up with its number of arguments, and then by the type of the first. Arguments are
cast to the types given. A step that overflows is NULL.
"""

from dpsql.engines.translation.values import ZONED

_BLANKS = "' \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000'"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_FAR = 2**29  # a place in a text that no engine's text reaches


def _named(number: str, names: str) -> str:
    cases = (f"WHEN {n} THEN '{name}'" for n, name in enumerate(names.split(), 1))
    return f"CASE {number} {' '.join(cases)} END"


_NUMBERS = {
    "abs(EXACT)": "CASE WHEN $0 < 0 THEN -$0 ELSE $0 END",
    "abs(DOUBLE)": "magnitude($0)",
    "sign(EXACT)": "CASE WHEN $0 > 0 THEN 1 WHEN $0 < 0 THEN -1 WHEN $0 = 0 THEN 0 END",
    "sign(DOUBLE)": """CASE WHEN $0 < 0 THEN -1 WHEN $0 = 0 OR isnan($0) THEN 0
        WHEN $0 > 0 THEN 1 END""",
    "signbit(DOUBLE)": "CASE WHEN $0 = 0 THEN atan2($0, -1) < 0 ELSE $0 < 0 END",
    "isnan(DOUBLE)": "$0 = CAST('nan' AS DOUBLE)",
    "isinf(MOMENT)": "NOT is_finite($0)",
    "isinf(DOUBLE)": "abs($0) = CAST('inf' AS DOUBLE)",
    "isfinite(MOMENT)": "is_finite($0)",
    "isfinite(DOUBLE)": "abs($0) < CAST('inf' AS DOUBLE)",
    "log(DOUBLE)": "log10($0)",
    "log(DOUBLE, DOUBLE)": "log10($1) / log10($0)",
    "radians(DOUBLE)": "$0 * (pi() / 180)",
    "degrees(DOUBLE)": "$0 * (180 / pi())",
    "mod(ANY, ANY)": "$0 % $1",
    "toward_zero(DOUBLE)": "CASE WHEN $0 < 0 THEN double_ceil($0) ELSE double_floor($0) END",
    "nearest(DOUBLE)": """CASE WHEN abs($0 - toward_zero($0)) < 0.5 THEN toward_zero($0)
        WHEN $0 < 0 THEN double_floor($0) ELSE double_ceil($0) END""",
    "finite_or(DOUBLE, DOUBLE)": "CASE WHEN isfinite($0) THEN $0 ELSE $1 END",
    "clamped(BIGINT, BIGINT, BIGINT)": "CASE WHEN $0 < $1 THEN $1 WHEN $0 > $2 THEN $2 ELSE $0 END",
    "floor_mod(BIGINT, BIGINT)": "($0 % $1 + $1) % $1",
    "floor_div(BIGINT, BIGINT)": "($0 - floor_mod($0, $1)) // $1",
    "md5_number_lower(VARCHAR)": "digest($0)",  # other bits, but as even
    "nullif(ANY, ANY)": "CASE WHEN $0 = $1 THEN NULL ELSE $0 END",
}

_TEXTS = {
    # The characters after place $1, up to place $2.
    "between_places(VARCHAR, BIGINT, BIGINT)": f"""slice($0, clamped($1, 0, {_FAR}) + 1,
        clamped($2 - clamped($1, 0, {_FAR}), 0, {_FAR}))""",
    "place(VARCHAR, BIGINT)": """CASE WHEN $1 BETWEEN 0 AND 4294967295 THEN $1 - 1
        WHEN $1 BETWEEN -4294967296 AND -1 THEN length($0) + $1 END""",
    "spanning(VARCHAR, BIGINT, BIGINT)": """CASE WHEN $2 BETWEEN 0 AND 4294967295
        THEN between_places($0, $1, $1 + $2)
        WHEN $2 BETWEEN -4294967296 AND -1 THEN between_places($0, $1 + $2, $1) END""",
    "left(VARCHAR, BIGINT)": f"""slice($0, 1,
        clamped(CASE WHEN $1 < 0 THEN length($0) + $1 ELSE $1 END, 0, {_FAR}))""",
    "right(VARCHAR, BIGINT)": f"""slice($0, 1 + clamped(CASE WHEN $1 < 0
        THEN -clamped($1, -{_FAR}, 0) ELSE length($0) - $1 END, 0, {_FAR}), {_FAR})""",
    "ltrim(VARCHAR)": f"trimmed_left($0, {_BLANKS})",
    "rtrim(VARCHAR)": f"trimmed_right($0, {_BLANKS})",
    "trim(VARCHAR)": f"trim($0, {_BLANKS})",
    "ltrim(VARCHAR, VARCHAR)": "trimmed_left($0, $1)",
    "rtrim(VARCHAR, VARCHAR)": "trimmed_right($0, $1)",
    "trim(VARCHAR, VARCHAR)": "trimmed_left(trimmed_right($0, $1), $1)",
    "lpad(VARCHAR, INTEGER, VARCHAR)": """CASE WHEN $2 <> '' THEN padded_left($0, $1, $2)
        WHEN length($0) >= $1 THEN left($0, $1) END""",
    "rpad(VARCHAR, INTEGER, VARCHAR)": """CASE WHEN $2 <> '' THEN padded_right($0, $1, $2)
        WHEN length($0) >= $1 THEN left($0, $1) END""",
    "contains(VARCHAR, VARCHAR)": "strpos($0, $1) > 0",
    "starts_with(VARCHAR, VARCHAR)": f"slice($0, 1, clamped(length($1), 0, {_FAR})) = $1",
    "ends_with(VARCHAR, VARCHAR)": "right($0, length($1)) = $1",
    "split_part(VARCHAR, VARCHAR, BIGINT)": f"""CASE WHEN $0 IS NULL OR $1 IS NULL THEN NULL
        WHEN $2 = 0 THEN '' WHEN $1 = '' THEN substring($0, clamped($2, -{_FAR}, {_FAR}), 1)
        ELSE part($0, $1, nullif(clamped($2, -{_FAR}, {_FAR}), 0)) END""",
    "digits(VARCHAR)": "text_to_whole('0' || $0)",  # of up to 18 digits, or of none
    "two_digits(BIGINT)": "padded_left(CAST($0 AS VARCHAR), 2, '0')",
}

_MOMENTS = {
    f"utc({ZONED})": "in_zone('UTC', $0)",
    "from_micros(BIGINT)": "add_micros(CAST('1970-01-01' AS TIMESTAMP), $0)",
    "month_number(DATE)": "12 * year($0) + month($0) - 1",
    "from_month_number(BIGINT)": "add_months(CAST('1970-01-01' AS TIMESTAMP), $0 - 23640)",
    "clock(TIME)": "time_micros($0)",
    "clock(TIMESTAMP)": "floor_mod(micros($0), 86400000000)",
    "clock_micros(VARCHAR)": """digits(padded_right(part($0, '.', 2), 6, '0')) + 1000000 * (
        3600 * digits(part($0, ':', 1)) + 60 * digits(part($0, ':', 2))
        + digits(slice(part($0, ':', 3), 1, 2)))""",
    "offset_text(BIGINT)": """CASE WHEN $0 < 0 THEN '-' ELSE '+' END || two_digits(abs($0) // 60)
        || CASE WHEN $0 % 60 = 0 THEN '' ELSE ':' || two_digits(abs($0) % 60) END""",
    # As DuckDB subtracts: whole days of the local calendar, and then the time that is left.
    f"gap({ZONED}, {ZONED})": "CASE WHEN $0 < $1 THEN -later_by($1, $0) ELSE later_by($0, $1) END",
    "later_by(ANY, ANY)": """after_days($0, $1,
        (micros($0) - micros($1)) // 86400000000 * 86400000000)""",
    "after_days(ANY, ANY, BIGINT)": """CASE WHEN $2 <= 0 THEN instant($0) - instant($1)
        ELSE $2 + instant($0) - instant(CAST(add_micros($1, $2) AS TIMESTAMPTZ)) END""",
    "hour_start(ANY)": "instant($0) - clock($0) % 3600000000",
    "hour(ANY)": "clock($0) // 3600000000",
    "minute(ANY)": "clock($0) // 60000000 % 60",
    "second(ANY)": "clock($0) // 1000000 % 60",
    "millisecond(ANY)": "clock($0) // 1000 % 60000",
    "microsecond(ANY)": "clock($0) % 60000000",
    "quarter(DATE)": "(month($0) + 2) // 3",
    "decade(DATE)": "year($0) // 10",
    "century(DATE)": "(year($0) + 99) // 100",
    "millennium(DATE)": "(year($0) + 999) // 1000",
    "isodow(DATE)": "(days($0) + 719162) % 7 + 1",  # the first of January of the year 1, a Monday
    "dayofweek(DATE)": "isodow($0) % 7",
    "dayofyear(DATE)": "days($0) - days(from_month_number(12 * year($0))) + 1",
    "thursday(DATE)": "add_days($0, 4 - isodow($0))",
    "isoyear(DATE)": "year(thursday($0))",
    "week(DATE)": "(dayofyear(thursday($0)) + 6) // 7",
    "yearweek(DATE)": "100 * isoyear($0) + week($0)",
    "dayname(DATE)": _named("isodow($0)", _DAYS),
    "monthname(DATE)": _named("month($0)", _MONTHS),
    "last_day(DATE)": "add_days(month_start(add_days(month_start($0), 31)), -1)",
    "date(ANY)": "CAST($0 AS DATE)",
    "instant(INTERVAL)": "as_micros($0)",
    "instant(TIME)": "time_micros($0)",
    "instant(DATE)": "days($0) * 86400000000",
    f"instant({ZONED})": "micros(utc($0))",
    "instant(TIMESTAMP)": "micros($0)",
    "epoch(ANY)": "instant($0) / 1000000",
    "epoch_ms(EXACT)": "from_micros(CAST($0 AS BIGINT) * 1000)",
    "epoch_ms(ANY)": "CAST(instant($0) / 1000 AS DECIMAL(18, 0))",
    "to_timestamp(DOUBLE)": "from_zone('UTC', from_micros(CAST($0 * 1000000 AS BIGINT)))",
    "make_date(BIGINT, BIGINT, BIGINT)": """CASE
        WHEN $0 BETWEEN 1 AND 9999 AND $1 BETWEEN 1 AND 12 AND $2 BETWEEN 1 AND 31
        THEN on_day(add_days(from_month_number(12 * $0 + $1 - 1), $2 - 1), $2) END""",
    "on_day(DATE, BIGINT)": "CASE WHEN day($0) = $1 THEN $0 END",
}

# Of a list of one person's values, or of one bucket's.
_LISTS = {
    "list_avg(ANY)": "double_total($0) / size($0)",
    "list_var_pop(ANY)": "moment($0, 2)",
    "list_var_samp(ANY)": "moment($0, 2) * (size($0) / nullif(size($0) - 1, 0))",
    "list_stddev_pop(ANY)": "sqrt(list_var_pop($0))",
    "list_stddev_samp(ANY)": "sqrt(list_var_samp($0))",
    "list_skewness(ANY)": "skewness_of(size($0), moment($0, 2), moment($0, 3))",
    "skewness_of(DOUBLE, DOUBLE, DOUBLE)": """CASE WHEN $0 > 2 AND $1 > 0
        THEN sqrt($0 * ($0 - 1)) / ($0 - 2) * ($2 / $1 / sqrt($1)) END""",
    "list_kurtosis(ANY)": "kurtosis_of(size($0), list_kurtosis_pop($0))",
    "kurtosis_of(DOUBLE, DOUBLE)": """CASE WHEN $0 > 3
        THEN ($0 - 1) * (($0 + 1) * $1 + 6) / (($0 - 2) * ($0 - 3)) END""",
    "list_kurtosis_pop(ANY)": "excess(moment($0, 2), moment($0, 4))",
    "excess(DOUBLE, DOUBLE)": "CASE WHEN $0 > 0 THEN $1 / $0 / $0 - 3 END",
    "list_min(ANY)": "element($0, 1)",
    "list_max(ANY)": "element($0, size($0))",
    "list_median(ANY)": "list_quantile_cont($0, 0.5)",
    "list_mad(ANY)": "list_median(distances($0, list_median($0)))",
    "list_quantile_disc(ANY, DOUBLE)": """CASE WHEN $1 >= 0
        THEN element($0, greatest(1, CAST(double_ceil(size($0) * $1) AS BIGINT)))
        ELSE element($0, size($0) + 1 + CAST(double_floor(size($0) * $1) AS BIGINT)) END""",
    "list_quantile_cont(ANY, DOUBLE)": """interpolated($0,
        1 + (size($0) - 1) * CASE WHEN $1 < 0 THEN 1 + $1 ELSE $1 END)""",
    "interpolated(ANY, DOUBLE)": """part_way(element($0, double_floor($1)),
        element($0, double_ceil($1)), $1 - double_floor($1))""",
    "part_way(DOUBLE, DOUBLE, DOUBLE)": "CASE WHEN $2 = 0 THEN $0 ELSE $0 * (1 - $2) + $1 * $2 END",
}

FORMULAS = _NUMBERS | _TEXTS | _MOMENTS | _LISTS

SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "ceil": "ceiling",
        "pow": "power",
        "coalesce": "ifnull",
        "lower": "lcase",
        "upper": "ucase",
        "length": "len char_length character_length",
        "substring": "substr",
        "starts_with": "prefix",
        "ends_with": "suffix",
        "strpos": "instr",
        "day": "dayofmonth",
        "dayofweek": "weekday dow",
        "dayofyear": "doy",
        "week": "weekofyear",
        "date_trunc": "datetrunc",
        "date_part": "datepart",
        "date_diff": "datediff",
        "date_sub": "datesub",
        "avg": "mean",
        "count": "count_star",
        "count_if": "countif",
        "first": "arbitrary",
        "var_samp": "variance",
        "stddev_samp": "stddev",
        "quantile_disc": "quantile",
        "dense_rank": "rank_dense",
    }.items()
    for synonym in synonyms.split()
}
