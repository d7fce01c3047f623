-- What analysts ask of a shop's tables, in SQL that DuckDB and PostgreSQL share.
-- The last four would describe single people, so a private engine should refuse them.

-- title: number of orders
SELECT COUNT(*) AS orders FROM orders;

-- title: buying customers
SELECT COUNT(DISTINCT o_custkey) AS buyers FROM orders;

-- title: average balance
SELECT AVG(c_acctbal) AS balance FROM customer;

-- title: total sales
SELECT SUM(o_totalprice) AS sales FROM orders;

-- title: spread of order values
SELECT STDDEV(o_totalprice) AS spread FROM orders;

-- title: customers in debt
SELECT COUNT(*) AS customers FROM customer WHERE c_acctbal < 0;

-- title: sales in a date range
SELECT SUM(o_totalprice) AS sales FROM orders WHERE o_orderdate >= '1995-01-01' AND o_orderdate < '1996-01-01';

-- title: filter with IN and BETWEEN
SELECT COUNT(*) AS items FROM lineitem WHERE l_shipmode IN ('AIR', 'RAIL') AND l_quantity BETWEEN 10 AND 20;

-- title: filter with LIKE
SELECT COUNT(*) AS orders FROM orders WHERE o_comment LIKE '%special%';

-- title: customers by segment
SELECT c_mktsegment, COUNT(*) AS customers FROM customer GROUP BY c_mktsegment;

-- title: several aggregates by status
SELECT o_orderstatus, COUNT(*) AS orders, SUM(o_totalprice) AS sales, AVG(o_totalprice) AS basket FROM orders GROUP BY o_orderstatus;

-- title: revenue by two keys
SELECT l_returnflag, l_shipmode, SUM(l_extendedprice * (1 - l_discount)) AS revenue FROM lineitem GROUP BY l_returnflag, l_shipmode;

-- title: orders by year
SELECT EXTRACT(YEAR FROM o_orderdate) AS yr, COUNT(*) AS orders FROM orders GROUP BY EXTRACT(YEAR FROM o_orderdate);

-- title: monthly active customers
SELECT date_trunc('month', o_orderdate) AS mon, COUNT(DISTINCT o_custkey) AS active FROM orders GROUP BY 1 ORDER BY 1;

-- title: buckets with CASE
SELECT CASE WHEN c_acctbal < 0 THEN 'debt' WHEN c_acctbal < 5000 THEN 'low' ELSE 'high' END AS band, COUNT(*) AS customers FROM customer GROUP BY 1;

-- title: histogram of quantities
SELECT FLOOR(l_quantity / 10) AS tens, COUNT(*) AS items FROM lineitem GROUP BY FLOOR(l_quantity / 10);

-- title: return rate
SELECT 100.0 * SUM(CASE WHEN l_returnflag = 'R' THEN 1 ELSE 0 END) / COUNT(*) AS rate FROM lineitem;

-- title: days to deliver
SELECT l_shipmode, AVG(l_receiptdate - l_shipdate) AS wait FROM lineitem GROUP BY l_shipmode;

-- title: groups with HAVING
SELECT c_nationkey, COUNT(*) AS customers FROM customer GROUP BY c_nationkey HAVING COUNT(*) > 55.5;

-- title: top three priorities
SELECT o_orderpriority, SUM(o_totalprice) AS sales FROM orders GROUP BY o_orderpriority ORDER BY sales DESC LIMIT 3;

-- title: median order
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY o_totalprice) AS middle FROM orders;

-- title: smallest and largest quantity
SELECT MIN(l_quantity) AS fewest, MAX(l_quantity) AS most FROM lineitem;

-- title: correlation
SELECT CORR(l_quantity, l_extendedprice) AS r FROM lineitem;

-- title: distinct parts sold
SELECT COUNT(DISTINCT l_partkey) AS parts FROM lineitem;

-- title: list of segments
SELECT DISTINCT c_mktsegment FROM customer;

-- title: customers by nation
SELECT n_name, COUNT(*) AS customers FROM customer JOIN nation ON c_nationkey = n_nationkey GROUP BY n_name;

-- title: sales by segment
SELECT c_mktsegment, SUM(o_totalprice) AS sales FROM orders JOIN customer ON o_custkey = c_custkey GROUP BY c_mktsegment;

-- title: revenue by region
SELECT r_name, SUM(l_extendedprice) AS revenue
FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
JOIN nation ON c_nationkey = n_nationkey JOIN region ON n_regionkey = r_regionkey GROUP BY r_name;

-- title: best-selling brands
SELECT p_brand, SUM(l_quantity) AS units FROM lineitem JOIN part ON l_partkey = p_partkey GROUP BY p_brand ORDER BY units DESC LIMIT 5;

-- title: customers who never ordered
SELECT COUNT(*) AS customers FROM customer LEFT JOIN orders ON c_custkey = o_custkey WHERE o_orderkey IS NULL;

-- title: customers with an urgent order
SELECT COUNT(*) AS customers FROM customer WHERE EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey AND o_orderpriority = '1-URGENT');

-- title: orders above the average
SELECT COUNT(*) AS orders FROM orders WHERE o_totalprice > (SELECT AVG(o_totalprice) FROM orders);

-- title: lifetime value
WITH spending AS (SELECT o_custkey, SUM(o_totalprice) AS spent FROM orders GROUP BY o_custkey)
SELECT AVG(spent) AS lifetime FROM spending;

-- title: cohorts by first order
WITH firsts AS (SELECT o_custkey, MIN(o_orderdate) AS began FROM orders GROUP BY o_custkey)
SELECT EXTRACT(YEAR FROM began) AS cohort, COUNT(*) AS customers FROM firsts GROUP BY 1;

-- title: days between orders
WITH gaps AS (SELECT o_orderdate - LAG(o_orderdate) OVER (PARTITION BY o_custkey ORDER BY o_orderdate) AS gap FROM orders)
SELECT AVG(gap) AS wait FROM gaps;

-- title: share of the total
SELECT o_orderpriority, 1.0 * COUNT(*) / SUM(COUNT(*)) OVER () AS portion FROM orders GROUP BY o_orderpriority;

-- title: subtotals
SELECT l_returnflag, l_linestatus, COUNT(*) AS items FROM lineitem GROUP BY ROLLUP (l_returnflag, l_linestatus);

-- title: two counts in one table
SELECT 'customers' AS what, COUNT(*) AS n FROM customer UNION ALL SELECT 'orders' AS what, COUNT(*) AS n FROM orders;

-- title: balance by spending quartile
WITH ranked AS (SELECT c_acctbal, NTILE(4) OVER (ORDER BY SUM(o_totalprice)) AS quartile
FROM customer JOIN orders ON c_custkey = o_custkey GROUP BY c_custkey, c_acctbal)
SELECT quartile, AVG(c_acctbal) AS balance FROM ranked GROUP BY quartile;

-- title: parts that were never returned
SELECT COUNT(*) AS parts FROM part WHERE p_partkey NOT IN (SELECT l_partkey FROM lineitem WHERE l_returnflag = 'R' AND l_quantity > 40);

-- title: public tables alone
SELECT p_mfgr, AVG(p_retailprice) AS price FROM part GROUP BY p_mfgr;

-- title: a look at the rows
SELECT * FROM orders ORDER BY o_orderkey LIMIT 10;

-- title: best customers
SELECT o_custkey, SUM(o_totalprice) AS spent FROM orders GROUP BY o_custkey ORDER BY spent DESC LIMIT 10;

-- title: names by nation
SELECT c_nationkey, string_agg(c_name, ', ' ORDER BY c_name) AS names FROM customer GROUP BY c_nationkey;

-- title: one customer's record
SELECT c_name, c_acctbal FROM customer WHERE c_custkey = 7;
