"""Ordinary patterns, formats and frames give plain SQL's answer, and the others are refused."""

import duckdb
import pytest
from analysis.test_analyse import assert_plain

import dpsql
from dpsql.analysis.syntax import regex

OVER = "SELECT SUM(n) FROM (SELECT COUNT(*) OVER (PARTITION BY id ORDER BY {}) AS n FROM visits)"
ORDINARY = [
    r"regexp_matches(town, '^[A-Z]\w+$') AND regexp_matches(town, '(?i)\bo|[[:upper:]]\x{fc}')",
    r"regexp_matches(town, '[^]\\-]{2,}.*?') AND NOT regexp_matches(town, '(', 'l')",
    r"regexp_extract(town, '(?P<first>\pL)(?:\p{Ll}*)', 1, 'i') = 'Z'",
    r"regexp_replace(town, '^\s+|\s+$', '', 'g') = regexp_replace(town, '(.)', '\1', 'g')",
    r"regexp_replace(town, '\d+(\.\d+)?|[^a-z]+', '\\', 'g') = '\slo'",
    r"regexp_replace(town, '', '-', 'g') LIKE '%-ü-%'",
    "town LIKE '%' || 's' || '_o' OR town ILIKE concat('z', '%')",
    "town LIKE left(tier, 0) || 'O%' AND town NOT ILIKE '%' || right(tier, 1) || '%'",
    "strptime(strftime(joined, '%-d %B %Y, 100%%'), '%d %B %Y, 100%%') > DATE '2024-06-01'",
    "date_part('DOW', joined) = 1 OR date_diff('months', joined, DATE '2025-01-01') > 6",
    "hour(timezone('America/Port-au-Prince', joined::TIMESTAMPTZ)) > 19",
    "time_bucket(2 * INTERVAL 1 WEEK, joined, DATE '2024-01-01') = joined",
]
FRAMES = [
    "fee RANGE BETWEEN 0.125 PRECEDING AND 10 FOLLOWING",
    "visit_id DESC RANGE BETWEEN 1000.5 PRECEDING AND 2e3 FOLLOWING",
    "minutes RANGE BETWEEN 5 FOLLOWING AND 50.5 FOLLOWING",
    "arrived::DATE RANGE BETWEEN 30 PRECEDING AND 1 PRECEDING",
    "arrived::DATE DESC RANGE BETWEEN INTERVAL 1 MONTH PRECEDING AND INTERVAL '36 hours' FOLLOWING",
]
REFUSED = {
    r"regexp_replace(town, '\B', '-')": r"`\\B`",
    r"regexp_extract(town, '\C')": r"`\\C`",
    r"regexp_extract(town, '[+-[:alpha:]\pL{999}]')": r"`\[\+`",
    "regexp_matches(town, '(a{40}){40}')": "too large",
    r"regexp_matches(town, '\pL{100}')": "too large",
    "regexp_replace(town, 'a*b|a', '', 'g')": "every match",
    r"regexp_replace(town, '(a)', '\2')": "backslash",
    f"town LIKE '%_' || '{'a' * 500}'": "at most 500",
    "CASE WHEN id = 7 THEN date_diff('fortnight', joined, joined) END": "not a part of a date",
    "strftime(joined, '%é')": "not valid SQL",
    f"strftime(joined, '{'%c' * 101}')": "at most 200",
    "time_bucket((SELECT INTERVAL '1 month 1 day'), joined)": "written out",
}
REFUSED_FRAMES = {
    "arrived::DATE RANGE BETWEEN INTERVAL 1 DAY PRECEDING AND 2000000000 FOLLOWING": "go together",
    "id RANGE BETWEEN 0.000000000000000000001 PRECEDING AND 9 FOLLOWING": "18 digits",
    "(1 / (id + 2))::DECIMAL(38, 38) RANGE 1 PRECEDING": "38 digits",
    "arrived RANGE INTERVAL 2000 YEARS PRECEDING": "1,000 years",
}


def test_ordinary_literals_give_the_plain_answer(club):
    assert_plain(club, f"SELECT {', '.join(f'count_if({c})' for c in ORDINARY)} FROM members")


@pytest.mark.parametrize("frame", FRAMES)
def test_a_range_of_mixed_types_gives_the_plain_answer(club, frame):
    assert_plain(club, OVER.format(frame))


def test_what_is_outside_the_grammars_is_refused_for_nothing(club):
    before = club.con.budget()
    queries = {f"SELECT COUNT({step}) FROM members": why for step, why in REFUSED.items()}
    queries |= {OVER.format(frame): why for frame, why in REFUSED_FRAMES.items()}
    for sql, why in queries.items():
        with pytest.raises(dpsql.RefusedError, match=why):
            club.ask(sql)
    with pytest.raises(dpsql.RefusedError, match=r"`\\B`"):
        club.ask("SELECT COUNT(regexp_replace(town, ?, '')) FROM members", [r"\B"])
    assert club.con.budget() == before


def test_a_unit_that_becomes_a_grouping_key_is_refused(club):
    """As a column it would be rehearsed with another value than the one that rows meet."""
    rows = """SELECT date_part('dow', max(arrived) - min(arrived)) AS x FROM visits
        GROUP BY id, ROLLUP ('dow')"""
    with pytest.raises(dpsql.RefusedError, match="written out"):
        club.ask(f"SELECT COUNT(x) FROM ({rows})")


@pytest.mark.parametrize("step", ["credit + {}", "credit IN (1, {})", "{}"])
def test_a_numeral_too_large_for_a_double_does_not_fail_on_the_row_that_reaches_it(club, step):
    branch = f"CASE WHEN id = 7 THEN {step} ELSE {'credit' if step == '{}' else 'NULL'} END"
    sql = f"SELECT COUNT({branch.format('9' * 400)}) FROM members WHERE id = 7"
    assert club.rows(sql) == [(0,)]


def test_public_tables_alone_take_any_pattern(club):
    assert club.rows(r"SELECT count_if(regexp_matches(room, 'o\Bo')) FROM rooms") == [(1,)]


def test_a_pattern_can_come_from_a_public_table(club):
    sql = "SELECT COUNT(*) FROM visits v JOIN rooms r ON v.room LIKE substr(r.room, 1, 2) || '%'"
    assert_plain(club, sql)


def test_a_computed_pattern_that_is_too_long_is_not_matched_and_a_note_says_so(club):
    sql = "SELECT COUNT(town LIKE rpad(town, {}, '%')) FROM members"
    assert club.rows(sql.format(500)) == [(1500,)]
    cursor = club.ask(sql.format(501))
    assert cursor.fetchall() == [(0,)]
    assert any("over 500 characters" in note for note in cursor.notes)


@pytest.mark.parametrize(
    ("pattern", "rereads"),
    [
        *((each, True) for each in ("a*b|a", "a(a*b)?", r"\s+$| ", "(a+b)*a", "(?m)^[^b]*b|a")),
        *((each, False) for each in ("<[^>]*>", r"\s+|-", r"^\s+|\s+$", r"(\w+)@(\w+)", "a.*b")),
    ],
)
def test_a_pattern_rereads_if_a_match_can_skip_a_loop_that_may_come_to_nothing(pattern, rereads):
    assert regex.rereads(regex.parse(pattern)) == rereads


@pytest.mark.parametrize("pattern", ["[(]", r"\((a)", "[]()](b)", "[^]](?:a)((b))", "[[:alpha:](]"])
def test_groups_are_counted_as_re2_counts_them(pattern):
    """A replacement that names a group too many fails."""
    count = regex.captures(regex.parse(pattern))
    sql = "SELECT TRY(regexp_replace(s, '{}', '\\{}')) FROM (VALUES ('(a]bab')) t(s)"
    results = [duckdb.sql(sql.format(pattern, n)).fetchall()[0][0] for n in (count, count + 1)]
    assert [each is None for each in results] == [False, True]
