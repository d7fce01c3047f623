-- The demo shop. draw(i, salt) is uniform on [0, 1) and the same on every run.
CREATE MACRO draw(i, salt) AS (hash(salt || i) % 1000000) / 1000000;
CREATE MACRO whole(n, share) AS floor(n * share)::INTEGER;
CREATE MACRO one_of(choices, share) AS choices[1 + whole(len(choices), share)];

CREATE TABLE products AS
SELECT
    (row_number() OVER (ORDER BY category, name))::INTEGER AS product_id,
    name,
    category,
    price::DECIMAL(8, 2) AS price
FROM (VALUES
    ('Kettle', 'kitchen', 34.90), ('Chef''s knife', 'kitchen', 59.00), ('Mug', 'kitchen', 8.50),
    ('Tent', 'outdoors', 189.00), ('Head torch', 'outdoors', 24.90), ('Flask', 'outdoors', 19.00),
    ('Desk lamp', 'office', 42.00), ('Notebook', 'office', 6.90), ('Fountain pen', 'office', 28.00),
    ('Trowel', 'garden', 11.50), ('Watering can', 'garden', 16.90), ('Seed mix', 'garden', 4.20)
) listed(name, category, price);

CREATE TABLE people AS
SELECT
    i AS person_id,
    'person' || i || '@example.com' AS email,
    one_of(['free', 'free', 'free', 'plus', 'plus', 'pro'], draw(i, 'plan') ** 1.3) AS plan,
    18 + whole(55, draw(i, 'age') * draw(i, 'older') ** 0.4)
        + CASE plan WHEN 'pro' THEN 11 WHEN 'plus' THEN 5 ELSE 0 END AS age,
    one_of(['USA', 'India', 'Germany', 'Brazil', 'Japan'], draw(i, 'country') ** 1.6) AS country,
    one_of(['search', 'friend', 'advert', 'podcast', 'trade fair'], draw(i, 'by') ** 2.5) AS found_by,
    DATE '2023-01-01' + whole(731, sqrt(draw(i, 'joined'))) AS joined
FROM range(20000) t(i);

CREATE TABLE orders AS
SELECT order_id, person_id, day, product_id, quantity, (quantity * price)::DECIMAL(10, 2) AS total, status
FROM (
    SELECT
        i AS order_id,
        whole(20000, draw(i, 'buyer') ** 1.25)::BIGINT AS person_id,
        DATE '2025-01-01' + whole(365, draw(i, 'day') ** 0.8) AS day,
        1 + whole(12, draw(i, 'product')) AS product_id,
        1 + whole(4, draw(i, 'quantity') ** 4) AS quantity,
        CASE WHEN draw(i, 'status') < 0.88 THEN 'delivered'
            WHEN draw(i, 'status') < 0.96 THEN 'returned' ELSE 'cancelled' END AS status
    FROM range(70000) t(i)
) JOIN products USING (product_id)
ORDER BY order_id;

CREATE TABLE events AS
SELECT
    whole(20000, draw(i, 'visitor') ** 1.25)::BIGINT AS person_id,
    TIMESTAMP '2025-01-01' + to_seconds(whole(365 * 86400, draw(i, 'time'))) AS happened,
    one_of(['view', 'search', 'cart', 'checkout'], draw(i, 'kind') ** 2.5) AS kind,
    one_of(['phone', 'laptop', 'tablet'], draw(i, 'device') ** 2) AS device,
    round(least(600, -40 * ln(1 - draw(i, 'seconds'))), 1) AS seconds
FROM range(300000) t(i);
