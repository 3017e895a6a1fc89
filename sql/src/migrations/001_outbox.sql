-- The outbox: what rules write and the adapter drains.

-- Every schema that a type has had. Rows are never changed, so an outbox row keeps its meaning.
CREATE TABLE tidings._type_versions (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    type text NOT NULL,
    -- {"name": ..., "attributes": [{"name": ..., "type": ..., "base": ...}], "key": [...]}
    definition jsonb NOT NULL UNIQUE
);

-- The types that this database offers now.
CREATE TABLE tidings._advertisements (
    type text PRIMARY KEY,
    version int NOT NULL REFERENCES tidings._type_versions,
    publishes text
);

-- Orders outbox rows. Caching would hand out values out of time order.
CREATE SEQUENCE tidings._serial CACHE 1;

-- Its last value names the table of the ring that writers fill. A sequence is read without a snapshot.
CREATE SEQUENCE tidings._slot MINVALUE 0 MAXVALUE 2 CYCLE;
SELECT pg_catalog.setval('tidings._slot', 0);

CREATE TABLE tidings._outbox_0 (
    xid xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id(),
    serial bigint NOT NULL DEFAULT pg_catalog.nextval('tidings._serial'),
    at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    version int NOT NULL,
    -- A JSON object with the version's attributes in order, as to_json prints it.
    data text NOT NULL
);
CREATE INDEX ON tidings._outbox_0 (xid, serial);
CREATE TABLE tidings._outbox_1 (LIKE tidings._outbox_0 INCLUDING ALL);
CREATE TABLE tidings._outbox_2 (LIKE tidings._outbox_0 INCLUDING ALL);
