-- Queries on the made-up shop of allowances.py. Hardly any filter drops a row.

-- title: count
SELECT COUNT(*) FROM events;
-- title: people by kind
SELECT kind, COUNT(DISTINCT user_id) FROM events GROUP BY 1;
-- title: sum by day
SELECT ts::DATE, SUM(ms) FROM events GROUP BY 1;
-- title: four aggregates by kind and month
SELECT kind, month(ts), COUNT(*), AVG(ms), STDDEV(ms), SUM(ms * ms) FROM events GROUP BY 1, 2;
-- title: a learned range
SELECT AVG(price) FROM items;
-- title: selected groups
SELECT page, COUNT(*) FROM events GROUP BY 1;
-- title: distinct values
SELECT kind, COUNT(DISTINCT page) FROM events GROUP BY 1;
-- title: median
SELECT kind, MEDIAN(ms) FROM events GROUP BY 1;
-- title: extremes
SELECT MIN(ms), MAX(ms) FROM events;
-- title: medians by day
SELECT day, MEDIAN(total) FROM orders GROUP BY 1;
-- title: skewness
SELECT status, skewness(total) FROM orders GROUP BY 1;
-- title: best sellers
SELECT p.name, SUM(qty) FROM items JOIN products p USING (product_id) GROUP BY 1 ORDER BY 2 DESC LIMIT 5;
-- title: every product
SELECT p.name, SUM(qty), AVG(qty) FROM items JOIN products p USING (product_id) GROUP BY 1;
-- title: mode
SELECT mode(kind) FROM events;
-- title: one row a person
SELECT region, score, AVG(income), CORR(income, score) FROM survey GROUP BY 1, 2;
-- title: one row a person, median
SELECT region, MEDIAN(income) FROM survey GROUP BY 1;
-- title: join on the person
SELECT plan, kind, SUM(ms) FROM events JOIN users USING (user_id) GROUP BY 1, 2;
-- title: four tables
SELECT category, plan, SUM(qty) FROM items JOIN orders USING (order_id) JOIN users USING (user_id)
JOIN products USING (product_id) GROUP BY 1, 2;
-- title: many to many
SELECT COUNT(*) FROM events JOIN orders USING (user_id) WHERE ms + total > 0;
-- title: funnel
SELECT COUNT(DISTINCT a.user_id) FROM events a JOIN events b ON a.user_id = b.user_id AND b.ts > a.ts;
-- title: crossed with public rows
SELECT SUM(age * product_id) FROM users, products WHERE product_id < 20;
-- title: exists
SELECT COUNT(*) FROM orders o WHERE EXISTS (FROM items i WHERE i.order_id = o.order_id AND qty > 0);
-- title: totals of each order
SELECT AVG(units) FROM (SELECT order_id, SUM(qty) AS units FROM items GROUP BY 1);
-- title: medians of each person
SELECT AVG(m) FROM (SELECT user_id, MEDIAN(ms) AS m FROM events GROUP BY 1);
-- title: lag
SELECT SUM(gap) FROM (SELECT abs(ms - lag(ms) OVER (PARTITION BY user_id ORDER BY ts)) AS gap FROM events);
-- title: running total, by a text
SELECT COUNT(*) FROM (SELECT SUM(ms) OVER (PARTITION BY user_id ORDER BY token) AS s FROM events) WHERE s >= 0;
-- title: union
SELECT COUNT(*) FROM (SELECT user_id, ts::DATE FROM events UNION SELECT user_id, day FROM orders);
-- title: above the mean
SELECT COUNT(*) FROM orders WHERE total > (SELECT AVG(total) FROM orders) / 100;
-- title: hashes
SELECT COUNT(*) FROM events WHERE md5(md5(token || ms)) > '0';
-- title: patterns
SELECT COUNT(*) FROM events WHERE regexp_extract(token, '(a[0-9]+)b', 1) <> 'x' AND token NOT ILIKE '%ab%cd%ef%';
-- title: padded texts
SELECT COUNT(*) FROM orders WHERE reverse(lpad(status, 100, 'é')) <> '';
-- title: dates as texts
SELECT COUNT(*) FROM events WHERE strftime(timezone('Asia/Tokyo', ts), '%Y-%m') <> '';
