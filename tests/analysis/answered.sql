-- every statistic, one row a person
SELECT COUNT(*), COUNT(mark), SUM(mark), AVG(mark), VAR_POP(mark), VAR_SAMP(mark), VARIANCE(mark),
    STDDEV_POP(mark), STDDEV_SAMP(mark), STDDEV(mark), mean(mark), count() FROM poll
-- every statistic, many rows a person and nothing declared
SELECT COUNT(fee), SUM(fee), AVG(fee), VAR_POP(fee), STDDEV(fee) FROM visits
-- signed values with no bounds
SELECT SUM(credit), AVG(credit * 2), STDDEV(credit - 1000) FROM members
-- a sum whose values cancel within a person
SELECT room, SUM(minutes - 60) FROM visits GROUP BY room ORDER BY room
-- tiny and huge values
SELECT SUM(fee * 1e-9) * 1e9, AVG(fee * 1e12), AVG(1e12 + fee * 1e10) FROM visits
-- all values zero
SELECT SUM(fee * 0), SUM(fee - fee), AVG(fee - fee) FROM visits
-- people and rows
SELECT room, COUNT(*), COUNT(id), COUNT(DISTINCT id), COUNT(DISTINCT id) FILTER (WHERE fee > 39)
FROM visits GROUP BY room ORDER BY room
-- count_if, FILTER and a sum of booleans
SELECT count_if(age > 50), SUM(active), AVG(age) FILTER (WHERE active), COUNT(side) FROM members
-- constants
SELECT SUM(1), AVG(2.5), COUNT(1), COUNT(NULL), 'all' AS who FROM poll GROUP BY who
-- a mean of nobody
SELECT COUNT(*), AVG(age), VAR_POP(age) FROM members WHERE town = 'Nowhere'
-- through a foreign key
SELECT pieces, COUNT(*), SUM(pieces) FROM snacks GROUP BY pieces ORDER BY pieces
-- a nullable key
SELECT side, COUNT(*) FROM members GROUP BY side ORDER BY side NULLS FIRST
-- selected keys beside declared ones
SELECT town, side, AVG(age) FROM members GROUP BY ALL ORDER BY ALL
-- keys alone are those that have rows
SELECT DISTINCT tier FROM members ORDER BY 1
-- a key by expression, alias and position
SELECT mark // 4 AS band, vote, mark % 2 = 0, COUNT(*) FROM poll WHERE mark < 10
GROUP BY band, 2, mark % 2 = 0 HAVING COUNT(*) > 0 ORDER BY 1, 2, 3
-- an alias used by a later column and by WHERE
SELECT mark + 1 AS next, next * 2 AS twice, SUM(next) FROM poll WHERE next > 8 GROUP BY 1 ORDER BY 1
-- a column wins over an alias in GROUP BY, and an alias in ORDER BY
SELECT -mark AS mark, COUNT(*) FROM poll GROUP BY mark HAVING mark > 7 ORDER BY mark
-- a column wins in an ORDER BY expression
SELECT -mark AS mark, COUNT(*) FROM poll GROUP BY 1, mark ORDER BY mark + 0
-- an alias wins over an ungrouped column in HAVING
SELECT vote, SUM(mark) AS mark FROM poll GROUP BY vote HAVING mark > 100 ORDER BY vote
-- HAVING and ORDER BY on aggregates that are not selected
SELECT room FROM visits GROUP BY room HAVING COUNT(*) > 100 ORDER BY SUM(fee) DESC LIMIT 1
-- OFFSET and FETCH
SELECT mark, COUNT(*) FROM poll GROUP BY mark ORDER BY mark DESC OFFSET 2 ROWS FETCH FIRST 3 ROWS ONLY
-- arithmetic after the noise
SELECT round(100.0 * count_if(room = 'gym') / COUNT(*), 1), CASE WHEN AVG(fee) > 5 THEN 'dear' END,
    -sqrt(SUM(minutes)) FROM visits
-- FROM first, quoted names and other letter case
FROM MEMBERS AS M SELECT m."POST CODE", Avg(M.Age) AS "Mean age" GROUP BY ALL ORDER BY 1
-- date parts and truncation
SELECT date_trunc('month', arrived), EXTRACT(dow FROM arrived) AS d, dayname(arrived), COUNT(*)
FROM visits GROUP BY ALL ORDER BY ALL
-- hours
SELECT hour(arrived), AVG(minutes) FROM visits GROUP BY 1 ORDER BY 1
-- dates written as text
SELECT strftime(joined, '%Y-%m'), AVG(DATE '2025-01-01' - joined) FROM members
WHERE joined BETWEEN '2024-03-01' AND '2024-05-31' GROUP BY 1 ORDER BY 1
-- intervals in each spelling
SELECT count_if(arrived + INTERVAL '1.5 days' > '2025-02-01'), count_if(arrived - INTERVAL 2 WEEKS < '2025-02-01'),
    count_if(arrived + INTERVAL (minutes * 100) MINUTE > '2025-02-01'), count_if(arrived + INTERVAL '1' MONTH > '2025-03-01')
FROM visits
-- text functions in the standard's syntax
SELECT substring(town FROM 2 FOR 2), trim(LEADING 'O' FROM town), position('o' IN town),
    upper(left(town, 2)) || '!', replace(town, 'o', '00'), COUNT(*) FROM members GROUP BY ALL ORDER BY ALL
-- patterns
SELECT count_if(town LIKE 'O%'), count_if(town NOT ILIKE 'o%'), count_if(town NOT LIKE 'O!_%' ESCAPE '!'),
    count_if(town ~ 'ui'), count_if(town SIMILAR TO 'O.*o'), count_if(town ^@ 'Z'), count_if(town = $$O'Fallon$$)
FROM members
-- conditionals
SELECT SUM(if(active, age, -1)), SUM(CASE tier WHEN 'gold' THEN 2 WHEN 'basic' THEN 1 END),
    AVG(coalesce(credit, 5000)), AVG(nullif(age, 20)), SUM(least(credit, 10)), SUM(greatest(age, credit))
FROM members
-- NULL tests
SELECT count_if(side IS NULL), count_if(side IS NOT NULL), count_if(side IS DISTINCT FROM 'north'),
    count_if((credit > 0) IS NOT TRUE), count_if(side NOT IN ('north', NULL) IS NULL) FROM members
-- precedence
SELECT SUM(-mark ^ 2), SUM(1 + mark % 3 * 2), SUM(10 - (mark - 3)), SUM(mark // 2 * 2), SUM(- -mark),
    count_if(NOT mark > 3 AND vote = 'no' OR mark = 9), count_if(NOT (mark > 3 AND (vote = 'no' OR mark = 9))),
    count_if(mark = 3 IS NULL), count_if(mark + 1 || 'x' = '4x') FROM poll
-- casts
SELECT SUM("post code"::INT), SUM(TRY_CAST(town AS INT) IS NULL), SUM(credit::DECIMAL(6, 1)),
    SUM(credit::INT), SUM(TRY(100 // (age - 20))), count_if("post code" = 501) FROM members
-- a cast after a typed literal
SELECT DATE '2025-01-01'::VARCHAR, count_if(arrived >= TIMESTAMP '2025-02-01 23:00:00'::DATE) FROM visits
-- an alias wins in HAVING over a column that is only part of a key
SELECT mark // 5 AS mark, COUNT(*) FROM poll GROUP BY mark // 5 HAVING mark // 5 = 0 ORDER BY 1
-- keys in parentheses
SELECT vote, mark > 4, COUNT(*) FROM poll GROUP BY (vote, mark > 4) ORDER BY ALL
-- a filter far wider than the values
SELECT STDDEV(fee), AVG(fee), SUM(-fee) FROM visits WHERE fee BETWEEN 0 AND 1e12
-- the clock
SELECT count_if(joined < current_date - 400), count_if(joined < now()), AVG(year(age(joined))), today(),
    COUNT(time_bucket(INTERVAL 2 DAY, joined)) FROM members
-- a public table, with any aggregate
SELECT level, min(room), median(places), COUNT(DISTINCT room) FROM rooms GROUP BY 1 ORDER BY 1
-- a public table's rows
SELECT DISTINCT level, places > 5 FROM rooms WHERE room <> 'hall' ORDER BY level DESC
-- no table
SELECT 1 + 1, 'a' AS b
