-- a grouping set that leaves out a key which is the person's id in disguise
SELECT COUNT(*), COUNT(k) FROM (SELECT CASE WHEN TRUE THEN id END k FROM visits GROUP BY ROLLUP (CASE WHEN TRUE THEN id END), id, room)
-- grouping sets whose keys are the same but for a cast
SELECT COUNT(a), COUNT(b), SUM(g), SUM(s) FROM (
    SELECT age a, age::INT b, GROUPING(age, age::INT) g, SUM(age + 1) s FROM members GROUP BY id, GROUPING SETS ((age), (age::INT)))
-- the first of a person's distinct texts
SELECT COUNT(*) FROM members m WHERE 'gym' = (SELECT DISTINCT room FROM visits v WHERE v.id = m.id ORDER BY room LIMIT 1)
-- distinct values in a window
SELECT AVG(n) FROM (SELECT COUNT(DISTINCT minutes // 30) OVER (PARTITION BY id) n FROM visits)
-- rows with no id in a join
SELECT level, COUNT(*), AVG(mark) FROM poll, rooms GROUP BY 1 ORDER BY 1
-- IN as a value is NULL for a NULL, and beside one
SELECT COUNT(a), count_if(a), COUNT(b), count_if(b), COUNT(c) FROM (
    SELECT side IN (SELECT 'north' FROM rooms) a, age IN (SELECT nullif(places, 8) FROM rooms) b,
        side IN (SELECT room FROM rooms WHERE places > 99) c FROM members)
