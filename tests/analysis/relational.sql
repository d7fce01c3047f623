-- a join on the person, with USING
SELECT tier, SUM(fee) FROM members JOIN visits USING (id) WHERE tier <> 'honorary' GROUP BY 1 ORDER BY 1
-- commas, a foreign key and a public table
SELECT level, SUM(pieces * places) FROM snacks s, visits v, rooms r
WHERE s.visit_id = v.visit_id AND v.room = r.room GROUP BY level ORDER BY level
-- an equality that every side of an OR has
SELECT COUNT(*) FROM members m, visits v WHERE (m.id = v.id AND age > 50) OR (v.id = m.id AND fee > 30)
-- outer joins between private tables
SELECT COUNT(*), COUNT(m.id), COUNT(v.id), COUNT(DISTINCT v.id), COUNT(pieces)
FROM (FROM members WHERE age > 30) m FULL JOIN visits v ON m.id = v.id LEFT JOIN snacks USING (visit_id)
-- the id that a full join merges still names the person
SELECT AVG(n) FROM (SELECT id, COUNT(*) n FROM members FULL JOIN visits USING (id) GROUP BY id)
-- semi and anti joins
SELECT COUNT(*) FROM visits SEMI JOIN snacks USING (visit_id) ANTI JOIN (FROM rooms WHERE level = 0) USING (room)
-- joins in a query that starts with FROM
SELECT COUNT(*) FROM (FROM members JOIN visits USING (id), rooms WHERE level = 1)
-- subqueries in the ON of outer joins
SELECT COUNT(*), COUNT(v.id), COUNT(w.id) FROM members m
LEFT JOIN visits v ON m.id = v.id AND fee > (SELECT AVG(places) FROM rooms) AND age > (SELECT AVG(age) FROM members)
    AND EXISTS (FROM snacks s WHERE s.visit_id = v.visit_id)
FULL JOIN visits w ON w.id = m.id AND w.room IN (SELECT room FROM rooms WHERE level = 0)
-- a subquery in the ON of an anti join
SELECT COUNT(*) FROM members m ANTI JOIN visits v ON m.id = v.id AND visit_id IN (SELECT visit_id FROM snacks WHERE pieces = 3)
-- a join in parentheses
SELECT COUNT(*), SUM(pieces) FROM members m LEFT JOIN (visits v JOIN snacks USING (visit_id)) ON m.id = v.id AND fee > 20
-- a public table on the left of an outer join
SELECT r.room, COUNT(v.id), SUM(CASE WHEN fee > 9 THEN 1 ELSE 0 END)
FROM (VALUES ('gym'), ('attic')) r(room) LEFT JOIN visits v USING (room) GROUP BY 1 ORDER BY 1
-- rows with no id, repeated by a join
SELECT low, COUNT(*) FROM poll JOIN (VALUES (0, 6), (4, 10)) b(low, high) ON mark BETWEEN low AND high GROUP BY 1 ORDER BY 1
-- a join that needs a cast
SELECT COUNT(*) FROM members JOIN rooms ON "post code" = places + 475
-- lateral subqueries
SELECT AVG(n), AVG(fee) FROM members m, LATERAL (SELECT COUNT(*) n FROM visits WHERE id = m.id)
LEFT JOIN LATERAL (SELECT fee FROM visits WHERE id = m.id ORDER BY visit_id LIMIT 2) ON true
-- subqueries on the same person, wherever they stand
SELECT EXISTS (FROM visits v WHERE v.id = m.id AND fee > 39) AS big, COUNT(*),
    AVG((SELECT max(fee) FROM visits v WHERE v.id = m.id))
FROM members m WHERE age > 70 OR id NOT IN (SELECT id FROM visits WHERE room = 'court') GROUP BY 1 ORDER BY 1
-- IN on several columns, and ALL
SELECT COUNT(*) FROM members WHERE (id, 'pool') IN (SELECT id, room FROM visits) AND age > ALL (SELECT places FROM rooms)
-- a lookup in a public table, before and after grouping
SELECT room, (SELECT level FROM rooms r WHERE r.room = v.room),
    SUM((SELECT places FROM rooms r WHERE r.room = v.room)) FROM visits v GROUP BY room ORDER BY room
-- aggregates of one person's rows
SELECT AVG(a), AVG(b), AVG(c), AVG(length(d)), COUNT(*) FILTER (WHERE e = 'gym'), AVG(epoch(f)) FROM (
    SELECT median(fee) a, stddev(minutes) b, COUNT(DISTINCT room) c, string_agg(DISTINCT room, ',' ORDER BY room) d,
        arg_max(room, visit_id) e, max(arrived - TIMESTAMP '2025-01-01') f FROM visits GROUP BY id)
-- windows within one person
SELECT AVG(a), AVG(b), AVG(c), AVG(d) FROM (
    SELECT lag(minutes IGNORE NULLS) OVER w a, SUM(minutes) OVER (w ROWS 2 PRECEDING) b, arg_max(fee, visit_id % 7 * 10000 + visit_id) OVER w + first_value(fee) OVER w c,
        COUNT(*) OVER (PARTITION BY id ORDER BY arrived RANGE INTERVAL 7 DAYS PRECEDING) d
    FROM visits WINDOW w AS (PARTITION BY id ORDER BY visit_id))
-- DISTINCT ON the person
SELECT room, COUNT(*) FROM (SELECT DISTINCT ON (id) * FROM visits ORDER BY id, visit_id DESC) GROUP BY 1 ORDER BY 1
-- set operations on ids
SELECT COUNT(*) FROM (SELECT id FROM members EXCEPT (SELECT id FROM visits WHERE fee > 30 INTERSECT SELECT id FROM visits WHERE fee < 3))
-- UNION ALL by name
SELECT COUNT(age), COUNT(fee) FROM (SELECT id, age FROM members UNION ALL BY NAME SELECT fee, id FROM visits)
-- an aggregate across people, correlated with a private column
SELECT COUNT(*) FROM members m WHERE age > (SELECT AVG(age) + 0.01 FROM members WHERE tier = m.tier)
-- a correlated SUM of no rows is NULL, and a COUNT is 0
SELECT room, (SELECT SUM(fee) FROM visits v WHERE v.room = r.room), (SELECT COUNT(*) FROM visits v WHERE v.room = r.room)
FROM (VALUES ('gym'), ('attic')) r(room) ORDER BY 1
-- empty groups are not among the rows of a further aggregate
SELECT COUNT(*), min(n), AVG(n) FROM (SELECT tier, COUNT(*) n FROM members GROUP BY tier)
-- the NULL group of a subquery
SELECT COUNT(*) FROM (SELECT credit > 0, COUNT(*) FROM members GROUP BY 1)
-- an id that WHERE keeps from being padded
SELECT AVG(n) FROM (SELECT v.id, COUNT(*) n FROM members LEFT JOIN visits v USING (id) WHERE fee > 9 GROUP BY 1)
-- an id that an aggregate picks
SELECT SUM(fee), COUNT(DISTINCT (id, room)) FROM visits WHERE visit_id IN (SELECT min(visit_id) FROM visits GROUP BY id, room)
-- a union of columns of different types
SELECT x, COUNT(*) FROM (SELECT room = 'gym' x FROM visits UNION ALL SELECT 0 FROM members) GROUP BY 1 ORDER BY 1
-- empty groups take no place under LIMIT or in a window
SELECT tier, AVG(COUNT(*)) OVER () FROM members GROUP BY 1 ORDER BY COUNT(*) LIMIT 1
-- one aggregation written in two ways has one noise
SELECT room FROM visits GROUP BY 1 HAVING SUM(fee) = (SELECT max(s) FROM (SELECT SUM(v.fee) s FROM visits v GROUP BY room))
-- constant keys
SELECT 'a' AS x, GROUPING(x), COUNT(*), SUM(n) FROM (SELECT id, COUNT(*) n, SUM(NULL) FROM visits GROUP BY id) GROUP BY ROLLUP (x) ORDER BY 2
-- a filter on one use of a CTE does not narrow another
WITH t AS (SELECT room, COUNT(*) n FROM visits GROUP BY room)
SELECT room, n / (SELECT SUM(n) FROM t) FROM t JOIN rooms USING (room) WHERE level = 0
-- a filter on the padded side does not narrow its groups
SELECT r.room FROM (VALUES ('gym'), ('attic')) r(room)
LEFT JOIN (SELECT room, COUNT(*) FROM visits GROUP BY 1) t ON t.room = r.room WHERE t.room IS NULL
-- windows over an answer
SELECT room, rank() OVER (ORDER BY SUM(fee)) AS place, SUM(COUNT(*)) OVER () FROM visits GROUP BY room QUALIFY place > 1 ORDER BY 1
-- grouping sets
SELECT room, fee > 20 AS dear, GROUPING(room, fee > 20), COUNT(*) FROM visits GROUP BY CUBE (1, fee > 20) HAVING COUNT(*) > 0 ORDER BY 3, 1, 2
-- totals that do not add up
SELECT room, COUNT(DISTINCT id) FROM visits GROUP BY ROLLUP (room) ORDER BY 1
-- quantiles in the standard's spelling
SELECT percentile_disc(0.2) WITHIN GROUP (ORDER BY age DESC) FILTER (WHERE active), quantile_disc(age, [0.25, 0.75]) FROM members
-- the analyst's names are apart from ours
WITH noisy AS (SELECT id AS person, fee AS "column", 1 AS value_1_low FROM visits), step AS (FROM rooms)
SELECT SUM(input."column" * value_1_low) AS key_1 FROM noisy input, step groups WHERE person < 900
-- public tables alone
WITH r AS (SELECT *, rank() OVER (ORDER BY places) FROM rooms a WHERE EXISTS (FROM rooms b WHERE b.places > a.places))
SELECT room FROM r UNION ALL SELECT * FROM (VALUES ('x')) ORDER BY 1
