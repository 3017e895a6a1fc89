CREATE TABLE products (productId varchar PRIMARY KEY, name text, unitsInStock int, threshold int);

INSERT INTO products VALUES ('NES206', 'Coffee beans', 500, 350), ('TEA114', 'Green tea', 400, 300);
