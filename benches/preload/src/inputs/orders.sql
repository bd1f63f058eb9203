CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER, note TEXT);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)
INSERT INTO orders
SELECT n, 'customer-' || (n * 7919 % 10007), n * 31 % 997, printf('%d %.*c', n, 10 + n * 13 % 300, 'x')
FROM numbers;
CREATE INDEX by_customer ON orders (customer, amount);
CREATE TABLE totals AS
SELECT customer, sum(amount) AS total, group_concat(upper(note)) AS notes FROM orders GROUP BY customer;
UPDATE orders SET note = replace(note, 'xx', 'y') || customer WHERE amount % 3 = 0;
SELECT customer, count(*), max(length(notes)) FROM orders JOIN totals USING (customer)
GROUP BY customer ORDER BY total DESC, customer LIMIT 100;
SELECT count(DISTINCT note) FROM orders;
