"""Random uses of patterns, formats, units, zones, widths and frames, alone and inside each other.

They come from all that the engine reads, not from what dpsql allows, so many are refused.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

_LETTERS = [*"aaabxAZ019 _%!\\.-\n", *"éßİ\u0301\u212aж東😀\ufffd\U0010ffff"]
_ATOMS = [*"aabx1 .é😀İ", r"\d", r"\w", r"\W", r"\s", r"\S", r"\.", "[^a]", "[a-é]", "[^😀-😎]"]
_ODD_ATOMS = r"""\B \B \C \b \A \z \pL \P{Greek} \p{Any} \x80 \xc3 \xff \x00 \x{10ffff} \x{d800}
    [\x80-\xff] [^\x00-\x7f] [^\x00-\x{10ffff}] [[:^alpha:]] []a] [\d-z] \Qé\E \0 \303 \1
    (?i) (?s) (?m) (?U) (?-s) { } ] () (|) \n"""
_TIMES = ["*", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{0,3}", "{2,}", "{1,40}"]
_REPLACEMENTS = ["", "-", "é", r"\0", r"\1", r"\2\1", r"\9", "\\\\", "\\", r"\é", "$1"]
_CODES = [*"aAbBdHjmMSuVwyYG%", "-d", "-m", "-H"]
_ODD_CODES = [*"cfghInpTUWxXzZeE", "-I", "-j", "-M", "-S", "-y", "-Y", ""]
_UNITS = "year quarter month week day hour minute second millisecond microsecond decade century"
_ODD_UNITS = "millennium dow isodow doy isoyear yearweek era epoch julian timezone timezone_hour"
_ODD_UNITS += " timezone_minute YRS us m dayofmonth weekday nanosecond é"
_ZONES = ["UTC", "Pacific/Kiritimati", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]
_ODD_ZONES = ["CET", "utc", "UTC+3", "+05:30", "-99", "Etc/GMT-14", "GMT+25:61", "Mars/Olympus", ""]
_COUNTS = ["0", "1", "2", "3", "7", "100", "999"]
_ODD_COUNTS = (
    "-1 38 -39 127 128 32768 999999999 2000000000 2147483648 99999999999999999 -2147483648"
)
_FRACTIONS = "0.5 0.0 2.25 1e0 1e17 1e-320 .1 5. 0.000000000000000001 0.000000000000000000001"
_FRACTIONS += " 99999999999999999.999999999999999999 9223372036854775807 1e308"
_SPANS = ["1 day", "0 days", "36 hours", "1 microsecond", "2 weeks", "999 years", "1 month"]
_ODD_SPANS = ["1 month 1 day", "1 month -40 days", "1 day ago", "1.5 months", "24:00:00"]
_ODD_SPANS += ["2147483647 days", "178956970 years", "9223372036854775807 microseconds"]
_MOMENTS = ["2020-02-29", "infinity", "0001-01-01 (BC)", "294247-01-10", "2018-11-04 00:30:00"]
_FIELDS = "0 00 1 7 12 31 53 60 99 366 2020 9999 294248 999999999 -1 +15:59 -99 PM Mon Feb Z é UTC"
_NUMERALS = [str(2**bits - less) for bits in (7, 31, 63, 64, 127, 128) for less in (0, 1)]
_NUMERALS += ["1e308", "1e999", "1e-999", "9" * 38, "9" * 400, f"0.{'9' * 38}", f"{'9' * 400}.5"]
_OVER_FRAMES = ["count(*)", "count(*)", "min({})", "sum({})", "first_value({})", "last_value({})"]
_ODD_OVER_FRAMES = ["nth_value({}, 2)", "median({})", "list({})", "count(DISTINCT {})", "rank()"]


@dataclass
class Uses:
    """Of a table `t` with these columns, whose rows are numbered `n` and belong to `id`."""

    texts: Sequence[str]
    numbers: Sequence[str]
    moments: Sequence[str]
    rng: random.Random
    is_translated: bool = False  # then most uses keep to what other engines can run

    def step(self):
        return self.rng.choice([self.match, self.text, self.dated, self.sized, self.constant])(2)

    def text(self, depth):
        if not depth or self.rng.random() < 0.15:
            return self._on_one_row(self._word()) if self._half() else self._any(self.texts)
        inner, word = self.text(depth - 1), quoted(self._word(3))
        usual = [
            lambda: f"{self._any(['lpad', 'rpad'])}({inner}, {self._any(_COUNTS)}, {word})",
            lambda: f"{self._any(['replace', 'translate'])}({inner}, {word}, 'é')",
            lambda: f"{self._any(['trim', 'ltrim', 'rtrim'])}({inner}, {word})",
            lambda: f"{self._any(['left', 'right', 'substr'])}({inner}, {self._count()})",
            lambda: f"substr({inner}, {self._count()}, {self._count()})",
            lambda: f"split_part({inner}, {word}, {self._count()})",
            lambda: f"{self._any(['upper', 'lower'])}(concat_ws({word}, {inner}, {word}))",
            lambda: f"strftime({self.moment(depth - 1)}, {quoted(self._format())})",
        ]
        regexes = [
            lambda: (
                f"regexp_replace({inner}, {self._regex()}, {quoted(self._any(_REPLACEMENTS))}"
                f"{self._flags('g')})"
            ),
            lambda: (
                f"regexp_extract({inner}, {self._regex()}, {self._any('00129')}{self._flags('k')})"
            ),
        ]
        odd = [*regexes * 4, lambda: f"{self._any(['reverse', 'strip_accents'])}({inner})"]
        return self._any(usual + odd * (not self.is_translated))()

    def match(self, depth):
        text, like = self.text(depth - 1), self._any(["LIKE", "NOT LIKE", "ILIKE"])
        pattern = "".join(self._any([*"%%%%__", *_LETTERS]) for _ in range(self.rng.randrange(7)))
        flags = "" if self.is_translated else self._flags("")
        usual = [
            f"{text} {like} {quoted(pattern)}",
            f"{text} {like} {quoted(pattern)} ESCAPE {quoted(self._pick('!.-', _LETTERS))}",
            f"regexp_matches({text}, {self._regex()}{flags})",
            f"{text} SIMILAR TO {self._regex()}",
        ]
        odd = [f"{text} {like} {self.text(1)} || '%'", f"{text} GLOB {quoted(pattern)}"]
        return f"({self._pick(usual, odd)})"

    def moment(self, depth):
        if not depth or self.rng.random() < 0.3:
            return self._any(self.moments)
        inner, format_ = self.moment(depth - 1), self._format()
        parse, origin = self._any(["strptime", "try_strptime"]), quoted(self._any(_MOMENTS))
        origin = self._any(
            [self._span(), self._zone(), f"{self._any(['DATE', 'TIMESTAMP'])} {origin}"]
        )
        usual = [
            f"date_trunc({self._unit()}, {inner})",
            f"timezone({self._zone()}, {inner})",
            f"time_bucket({self._span()}, {inner})",
            f"({inner} {self._any('+-')} {self._span()})",
            f"CAST({inner} AS {self._any(['DATE', 'TIMESTAMP', 'TIMESTAMPTZ'])})",
        ]
        odd = [
            f"time_bucket({self._span()}, {inner}, {origin})",
            f"{parse}(strftime({inner}, {quoted(format_)}), {quoted(format_)})",
            *(f"{parse}({self._on_one_row(self._filled(format_))}, {quoted(format_)})",) * 2,
        ]
        return self._any(usual + odd * (not self.is_translated))

    def dated(self, depth):
        first, second = self.moment(depth), self.moment(depth - 1)
        between = f"{self._any(['date_diff', 'date_sub'])}({self._unit()}, {first}, {second})"
        of_span = f"{self._any(['date_part', 'date_trunc'])}({self._unit()}, {first} - {second})"
        return self._pick([first, f"date_part({self._unit()}, {first})", between], [of_span])

    def sized(self, depth):
        if not depth:
            return self._any(self.numbers)
        inner, width = self.sized(depth - 1), self._any([1, 4, 9, 10, 18, 19, 37, 38])
        type_ = f"DECIMAL({width}, {self._any([0, 1, width // 2, width])})"
        cast = self._any(["CAST", "TRY_CAST"])
        usual = [
            f"{cast}({self._any([inner, inner, self.text(0)])} AS {type_})",
            f"round({inner}, {self._pick('0127', _ODD_COUNTS.split())})",
            f"({inner} {self._any('+-*/')} {self._any(_FRACTIONS.split())})",
        ]
        return self._pick(usual, [f"trunc({inner}, {self._count()})", f"({inner} % 0.1)"])

    def constant(self, depth):
        """In a branch, where the engine computes a constant that fails only if a row gets there."""
        column, value = self._pick(self.numbers, [*self.moments, *self.texts]), self._value()
        usual = [
            value,
            f"{column} {self._any('+-*/=<')} {value}",
            f"{column} IN ({value}, {self._value()})",
            f"{column} BETWEEN {value} AND {self._value()}",
            f"{self._any(['coalesce', 'least', 'nullif'])}({column}, {value})",
        ]
        inner = self.constant(depth - 1) if depth and self._half() else self._any(usual)
        return f"CASE WHEN n = 3 THEN {inner} ELSE {self._any(['NULL', column])} END"

    def of_a_person(self):
        """A window, an aggregate or a subquery that takes a count, a fraction or a default."""
        x, count = self._any([*self.numbers, *self.moments, *self.texts]), self._count()
        fraction = self._pick(["0", "1", "0.5", "-0.5"], ["2", "NULL", "'nan'", "[0, 1]", "1e-320"])
        quantile = self._any(["quantile_cont", "quantile_disc", "approx_quantile"])
        total = self._any(["sum", "avg", "max", "stddev", "median", "bool_or", "mode"])
        own, over = "FROM t AS u WHERE u.id = t.id", "OVER (PARTITION BY id ORDER BY n)"
        calls = [
            f"{quantile}({x}, {fraction})",
            f"string_agg({x}, {self._value()})",
            f"{total}({self._value()})",
        ]
        cut = f"LIMIT {self._pick('01', _NUMERALS)} OFFSET {self._pick(_COUNTS, _NUMERALS)}"
        return self._any(
            [
                f"{self._any(['lag', 'lead'])}({x}, {count}, {self._value()}) {over}",
                f"{self._any([f'ntile({count})', f'nth_value({x}, {count})', *calls])} {over}",
                f"(SELECT {self._any(calls)} {own})",
                f"(SELECT {x} {own} ORDER BY n {cut})",
                f"({self._value()} IN (SELECT {x} {own}))",
            ]
        )

    def window(self):
        is_dated, unit = self._half(), self._any(["RANGE"] * 6 + ["ROWS", "GROUPS"])
        key = (self.moment if is_dated else self.sized)(self._any([0, 0, 0, 1]))
        by_spans, ends = is_dated and unit == "RANGE" and self.rng.random() < 0.8, []
        for sides in (["PRECEDING"] * 4 + ["FOLLOWING"], ["FOLLOWING"] * 4 + ["PRECEDING"]):
            number = self._count() if unit != "RANGE" or self._half() else None
            gaps = [number or self._any(_FRACTIONS.split()), self._span()]
            gap = self._pick([gaps[by_spans]], gaps)
            plain = ["CURRENT ROW", f"UNBOUNDED {sides[0]}"]
            ends.append(self._any([f"{gap} {self._any(sides)}"] * 6 + plain))
        call = self._pick(_OVER_FRAMES, _ODD_OVER_FRAMES).format(self._any(self.numbers))
        way = self._any(["", " DESC"]) + self._any(["", " NULLS FIRST"])
        without = self._pick([""], [" EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"])
        frame = f"{unit} BETWEEN {' AND '.join(ends)}{without}"
        return f"{call} OVER (PARTITION BY id ORDER BY {key}{way} {frame})"

    def _value(self):
        number = self._any(["", "", "-"]) + self._pick(_COUNTS + _NUMERALS, _FRACTIONS.split())
        texts = [quoted(self._any([*_MOMENTS, *_SPANS, self._word(), number]))]
        return self._any([number, number, number, *texts, self._span()])

    def _regex(self):
        return quoted(self._branches(2))

    def _branches(self, depth):
        def piece():
            if depth and self.rng.random() < 0.2:
                opening = self._pick(["(", "(?:"], ["(?i:", "(?P<n>", "(?="])
                return f"{opening}{self._branches(depth - 1)}){self._pick(['', '?'], _TIMES)}"
            if self.rng.random() < 0.1:
                return self._any("^$")
            return self._pick(_ATOMS, _ODD_ATOMS.split()) + self._any([""] * 14 + _TIMES)

        lengths = [self._any([0, 1, 1, 1, 2, 2, 3, 4]) for _ in range(self._any([1, 1, 1, 2]))]
        return "|".join("".join(piece() for _ in range(length)) for length in lengths)

    def _flags(self, own):
        return self._any(["", f", '{own}'", f", '{own}{self._any('icslmnp')}'"])

    def _format(self):
        codes = [self._pick(_CODES, _ODD_CODES) for _ in range(self.rng.randint(1, 4))]
        return "".join(f"%{code}{self._any(['', ' ', ' ', '-', 'é'])}" for code in codes)

    def _filled(self, format_):
        """A text that the format may nearly fit."""
        fields = format_.replace("%-", "%").split("%")[1:]
        return "".join(self._any(_FIELDS.split()) + field[1:] for field in fields)

    def _on_one_row(self, text):
        return f"CASE WHEN n = 3 THEN {quoted(text)} ELSE 'a' END"

    def _word(self, most=6):
        return "".join(self.rng.choices(_LETTERS, k=self.rng.randint(0, most)))

    def _unit(self):
        return quoted(self._pick(_UNITS.split(), _ODD_UNITS.split()))

    def _zone(self):
        return quoted(self._pick(_ZONES, _ODD_ZONES))

    def _span(self):
        return f"INTERVAL {quoted(self._pick(_SPANS, _ODD_SPANS))}"

    def _count(self):
        return self._pick(_COUNTS, _ODD_COUNTS.split())

    def _pick(self, usual, odd):
        return self._any(
            odd if self.rng.random() < (0.08 if self.is_translated else 0.25) else usual
        )

    def _any(self, choices):
        return self.rng.choice(choices)

    def _half(self):
        return self.rng.random() < 0.5


def quoted(text):
    return f"'{text}'"
