-- The database of docker-compose.yml, its owner and the adapter's login. PostgreSQL's image runs this once, as the superuser.
\set shop_password `echo "$SHOP_PASSWORD"`
\set adapter_password `echo "$ADAPTER_PASSWORD"`

CREATE ROLE shop LOGIN PASSWORD :'shop_password';
CREATE ROLE adapter LOGIN PASSWORD :'adapter_password';

CREATE DATABASE shop OWNER shop;
REVOKE CONNECT ON DATABASE shop FROM PUBLIC;
GRANT CONNECT ON DATABASE shop TO adapter;
