-- each row: arithmetic on integers
{small|int|big} {+|-|*|/|//|%} {small2|int2|big2|-1|10}
{-|abs|sign|floor|trunc}({small|int|big})
{big::HUGEINT|big::UBIGINT|int::UTINYINT} {+|-|*|//|%} {big2|int2::UTINYINT}
round({int|big}, {-1|2})
mod(int, int2)
(int * int2 + big) // 7 - small
-- each row: arithmetic on decimals
{money|wide} {+|-|*|/|%} {money2|int2|big2|1.5}
wide {+|-|*} wide2
{-|abs|sign|floor|ceil|trunc|round}({money|wide})
round({money|wide}, {1|-1|20})
money * (1 - money2) * (1 + money2)
trunc(money, 1)  # not on PostgreSQL, Spark
-- each row: arithmetic on floats
{x|real} {+|-|*|/|//} {x2|real2|int2|money2|0.5|1e200|0}
{1|money|1e-300} {-|*|/} x
{1e308 / big|0 / (big * 1e-308)|x * 1e-310 / 1e-310}
{-|abs|sign|floor|ceil|trunc|round|isnan|isinf|isfinite}({x|real})
{round|trunc}(x, {2|-1})
{sqrt|cbrt|exp|ln|log|log2|log10|sin|cos|tan|asin|acos|atan|radians|degrees}({x|big})
{pow|atan2|log}({x|int}, {x2|small2|2})
((((x + x2) * x - x2) / x2 + x) * x - x2) / (x + 1)
x % x2  # not on PostgreSQL
round(x, small)  # not on PostgreSQL, Spark
-- each row: casts between numbers
{flag|small|int|big|money|wide|x|real}::{BOOLEAN|TINYINT|INTEGER|BIGINT|UBIGINT|DECIMAL(5, 1)|DECIMAL(17, 4)|FLOAT|DOUBLE}
{big|wide|x}::DECIMAL(30, 4)  # roughly
{flag|int|big|money|wide|money::DECIMAL(2, 2)}::VARCHAR
x::VARCHAR  # not on PostgreSQL, Spark
-- each row: casts of texts and moments
{numeral|word}::{TINYINT|INTEGER|BIGINT|DECIMAL(9, 2)|FLOAT|DOUBLE}
written::{BOOLEAN|DATE|TIMESTAMP}
{day|stamp|zoned}::{DATE|TIMESTAMP|TIMESTAMPTZ}
{day|stamp}::VARCHAR
zoned::VARCHAR  # roughly
{stamp::TIME|written::UUID}::VARCHAR
{hour|epoch}(stamp::TIME)
{written::TIMESTAMPTZ|written::TIME|stamp::TIMESTAMP_NS|word::BLOB}  # not on PostgreSQL, Spark
-- each row: comparisons
{int|money|x} {=|<|IS DISTINCT FROM} {big2|wide2|x2|real2|2.5}
{word|flag} {=|<>|<|>=|IS NOT DISTINCT FROM} {NULL|'true'}
word {=|<|IS NOT DISTINCT FROM} {word2|'a'}
{day|stamp|zoned} {=|<} {day2|stamp2|zoned2|'2020-02-29'|TIMESTAMP '2020-02-29'|TIMESTAMP '2020-02-29 01:00'}
numeral = {int|2.5|x}
day BETWEEN '2020-02-29 12:00' AND TIMESTAMP '2025-01-31'
big::DECIMAL(38, 0) IS NOT DISTINCT FROM {money2|wide2}
{int|money|x} {IN (1, 2.5, NULL)|NOT IN (1, 2)|BETWEEN -1 AND 2.5|IN (int2, big2)}
word IN ('a', 'it''s', '\', '${x}')
word {BETWEEN 'B' AND word2|IS NULL|IS NOT NULL}
{flag AND flag2|flag OR int|NOT flag|flag IS TRUE|flag IS NOT FALSE|flag < flag2}
-- each row: choices
{coalesce|least|greatest|nullif}({int|money|x}, {big2|x2|2})
{coalesce|least|greatest|nullif}({word, word2|day, day2|flag, flag2|int, NULL})
{coalesce|least|concat}(day, stamp2)  # roughly
CASE WHEN flag THEN {int|money|x|NULL} ELSE {big2|0.5} END
CASE {int|numeral} WHEN 1 THEN word WHEN 2 THEN 'two' END
CAST(CASE WHEN flag THEN x ELSE 2.5 END AS INTEGER)
-- each row: texts
{length|strlen|lower|upper|trim|ltrim|rtrim|ascii}(word)
{strpos|contains|starts_with|ends_with|trim|ltrim|rtrim|concat}(word, {word2|'a'|''})
{left|right|substring}(word, {int|2|-1})
{left|right|substring}(word, big)  # roughly
substring(word, {int|big|2}, {int2|big2|3})
split_part(word, {','|word2|''}, {int|2})
{lpad|rpad}(word, {0|5}, {'é😀'|''})
{replace|translate}(word, {'a'|'ab😀'|''}, {'é'|''})
{concat_ws(', ', word, int, word2)|concat(word, money, flag)|concat_ws('', word)}
concat(word, '|', word2) || word || int
{reverse|strip_accents|md5}(word)  # not on PostgreSQL, Spark
-- each row: patterns
word {LIKE|NOT LIKE|ILIKE} {'a%'|'%_b%'|'\'|'%\%'|'z%H'|'_'|'a_'|''}
word {LIKE|NOT ILIKE} {'100!%!_'|'!a%'|'%!!'} ESCAPE '!'
word LIKE '%\\%' ESCAPE '\'
word LIKE {'%a%_%c'|'%%%'|'_%l%o%d_'|'%\%%%'|'a%b%a%b'|'%$1%(%'}
{regexp_matches|regexp_full_match}(word, {'^a$'|'a.?b'|'[a-c,]+'|'\s\w'|'[^a]'|'\d+%.*'|'\(?\\'|'\S*?'|''|'[😀&&-]..?'})
{regexp_matches|regexp_full_match}(word, {'.*l.*o.*'|'a.+c'})
regexp_matches(word, '^\w+,[a-c,]{2,}$')
word LIKE {'a%b%c'|'%b%b'}
regexp_matches(word, '(a|B)(?:b|)$|^東|l{2,3}')
regexp_matches(word, {'(ab)*'|'(?i)a'|'\bb'|'[[:alpha:]]'})  # not on PostgreSQL, Spark
{word LIKE word2|regexp_extract(word, 'a')|regexp_replace(word, 'a', 'b')}  # not on PostgreSQL, Spark
-- each row: parts of moments
{year|month|day|quarter|decade|century|week|isoyear|yearweek|dayofweek|isodow|dayofyear|hour|minute|second|epoch}({day|stamp|zoned})
{dayname|monthname|last_day|date|epoch_ms|isfinite|isinf}({day|stamp})
date_part({'years'|'dow'|'doy'|'millennium'|'millisecond'|'microseconds'|'epoch'}, stamp)
strftime({day|stamp}, {'%Y-%m-%d %H:%M:%S'|'%a %A %b %B %j %y%%'|'%G-%V-%u %w %-d/%-m'})
{strftime(day, '%c')|strptime(written, '%Y')|age(stamp, stamp2)|date_part('era', day)}  # not on PostgreSQL, Spark
-- each row: rounding and counting time
date_trunc({'year'|'quarter'|'month'|'week'|'day'|'hour'|'second'|'decade'}, {day|stamp|zoned})
date_diff({'year'|'quarter'|'month'|'week'|'day'|'hour'|'minute'}, {day, day2|stamp, stamp2|zoned, zoned2|day, stamp2})
date_sub({'week'|'day'|'hour'}, stamp, stamp2)
time_bucket(INTERVAL {15 MINUTE|7 DAY|5 MONTH}, {day|stamp})
{date_sub('month', day, day2)|time_bucket(INTERVAL 1 DAY, zoned)}  # not on PostgreSQL, Spark
-- each row: moving in time
{day|stamp|zoned} {+|-} {INTERVAL 1 MONTH|INTERVAL '1 year 2 days 3 hours'|INTERVAL (small) DAY|to_hours(small)|small * INTERVAL 1 MONTH|INTERVAL (x) SECOND}
{day + int|day - small|int + day|day - day2|date_add(day, INTERVAL 1 WEEK)|INTERVAL 1 DAY + stamp}
epoch({stamp - stamp2|zoned - zoned2|zoned - TIMESTAMPTZ '2025-03-29 03:30'|day - stamp2|-(stamp - stamp2)|stamp - stamp2 + INTERVAL 1 HOUR|INTERVAL (small) MINUTE})
{stamp - stamp2|zoned - zoned2} > INTERVAL {30 MINUTE|400 DAY}
stamp + (stamp2 - day)
{make_date(int, small, small2)|make_date(2024, 2, big)|to_timestamp(x * 1000)|epoch_ms(big) + INTERVAL (x) DAY}
timezone({'UTC'|'Europe/Berlin'|'Asia/Kolkata'}, {day|stamp|zoned})
{stamp - stamp2 > INTERVAL 1 MONTH|timezone('CET', stamp)|day(stamp - stamp2)}  # not on PostgreSQL, Spark
-- each person: aggregates
{count|min|max}({flag|int|wide|x|real|word|day|zoned})
{sum|avg}({flag::INT|int|big|money|x|real|DISTINCT small // 10})
{sum|avg}(wide)  # roughly
{count(*)|count(DISTINCT word)|sum(int)|min(word)|avg(x)} FILTER (WHERE flag)
{count_if|bool_and|bool_or}(int > 1)
sum(big::HUGEINT * 4000000000)
epoch({min|max}(stamp - stamp2))  # roughly
-- each person: statistics
{var_pop|var_samp|stddev|stddev_pop|median|mad}({int|money|x})
{skewness|kurtosis|kurtosis_pop}({int|x})
{quantile_cont|quantile_disc}({int|x}, {0|0.33|1|-0.25})
mode({int|word|day|flag})
{median(day)|string_agg(word, ',')|len(list(int))}  # not on PostgreSQL, Spark
-- each person: picks
{first|last|any_value}({int|x|word|day})
{first|last|any_value}(word ORDER BY {int DESC|flag NULLS FIRST, x})
{arg_min|arg_max}({int|word}, {x|word|flag})
-- a window: places
{row_number|rank|dense_rank|percent_rank|cume_dist}() OVER (w ORDER BY {flag DESC, n|word})
ntile(3) OVER o
{lag|lead}({int|word, 2|x, 1, 0|day}) OVER o
{first_value(word)|last_value(int)|nth_value(x, 2)} OVER (o ROWS BETWEEN {2 PRECEDING AND 1 FOLLOWING|UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING})
{first_value|last_value}(word) OVER {w|o}
{lag|first_value}(int IGNORE NULLS) OVER o  # not on PostgreSQL
-- a window: aggregates
{count(*)|sum(big)|avg(money)|sum(x)|max(word)|median(int)|sum(int) FILTER (WHERE flag)} OVER {w|o|(o ROWS 2 PRECEDING)}
count(*) OVER (w ORDER BY {small|big DESC|money|x} RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING)
count(*) OVER (w ORDER BY {small|big DESC|money|wide} RANGE BETWEEN 0.125 PRECEDING AND 2 FOLLOWING)
sum(small) OVER (w ORDER BY {day|stamp DESC} RANGE INTERVAL 400 DAYS PRECEDING)  # roughly
sum(int) OVER (w ORDER BY flag {GROUPS 1 PRECEDING|RANGE CURRENT ROW EXCLUDE TIES})  # not on Spark
count(DISTINCT {int|x|word|flag|small2}) OVER w
{count(DISTINCT int) OVER o|arg_max(int, x) OVER o}  # not on PostgreSQL, Spark
