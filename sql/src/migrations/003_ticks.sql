-- The drain's own state: who this source is, and how its events were numbered.

-- A view reads with its owner's rights, so it must itself turn away those whom row security would. An adapter is
-- let in, since it fetches from its cursor under its own role.
CREATE VIEW tidings._ring AS
SELECT * FROM (
    SELECT xid, serial, at, version, effect, data FROM tidings._outbox_0
    UNION ALL SELECT xid, serial, at, version, effect, data FROM tidings._outbox_1
    UNION ALL SELECT xid, serial, at, version, effect, data FROM tidings._outbox_2
) AS ring
WHERE (SELECT NOT pg_catalog.row_security_active('tidings._outbox_0'::regclass)
    OR pg_catalog.has_function_privilege('tidings._open_batch(bigint, bigint, int, int8range[])', 'EXECUTE'));

-- The last serial that came with a dump: restoring one refreshes this view, and nothing else does.
CREATE MATERIALIZED VIEW tidings._restored AS SELECT coalesce(pg_catalog.max(serial), 0) AS serial FROM tidings._ring;

CREATE TABLE tidings._identity (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    -- Fixed at installation, so that renaming the database does not make it another source.
    name text NOT NULL DEFAULT pg_catalog.current_database(),
    incarnation bigint NOT NULL DEFAULT pg_catalog.uuid_hash_extended(pg_catalog.gen_random_uuid(), 0),
    -- The incarnation that this one forked from, and the last number before this one's first.
    parent bigint,
    begins_after bigint NOT NULL DEFAULT 0
);
INSERT INTO tidings._identity DEFAULT VALUES;

-- A tick has sealed an outbox row if
--     serial <= settled_serial OR (serial <= last_serial AND pg_visible_in_snapshot(xid, snapshot)).
-- Its batch is the rows that it has sealed and the tick before had not. They are numbered from `first`.
CREATE TABLE tidings._ticks (
    id bigint NOT NULL,
    first bigint NOT NULL,
    count bigint NOT NULL,
    -- Random, so that two copies of a database never agree on a tick made after the copy.
    mark bigint NOT NULL,
    last_serial bigint NOT NULL,
    -- Rows up to here came with a restore, so their transaction ids mean nothing.
    settled_serial bigint NOT NULL,
    -- The system identifier of the cluster whose transaction ids are in the snapshot.
    cluster bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    -- Ticks have a ring too, so that they can be truncated. Each names its successor's table: two adapters that make
    -- the same tick then meet on the same key.
    slot smallint NOT NULL,
    next_slot smallint NOT NULL,
    snapshot pg_snapshot NOT NULL,
    -- The drain's progress is updated in the last tick, and the next inherits it. Its dead rows so go with the ring,
    -- where in a table of its own they would pile up for as long as an old transaction is open.
    -- The broker has synced every event up to this number.
    acknowledged bigint NOT NULL DEFAULT 0,
    -- Raised whenever an adapter begins at a broker. The broker that was given the highest is the source's home.
    epoch bigint NOT NULL DEFAULT 0,
    -- The batches of later ticks are whole. This tick is kept too, since the next batch is its difference.
    cleaned_tick bigint NOT NULL DEFAULT 0,
    rotated_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    PRIMARY KEY (id, slot)
) PARTITION BY LIST (slot);
CREATE TABLE tidings._ticks_0 PARTITION OF tidings._ticks FOR VALUES IN (0);
CREATE TABLE tidings._ticks_1 PARTITION OF tidings._ticks FOR VALUES IN (1);
CREATE TABLE tidings._ticks_2 PARTITION OF tidings._ticks FOR VALUES IN (2);

-- Tick 0 sees no transaction.
INSERT INTO tidings._ticks (id, first, count, mark, last_serial, settled_serial, cluster, slot, next_slot, snapshot)
SELECT 0, 1, 0, 0, 0, 0, system_identifier, 0, 0, '3:3:' FROM pg_catalog.pg_control_system();

CREATE VIEW tidings._source AS
SELECT i.name, i.incarnation, i.parent, i.begins_after, t.id AS last_tick, t.acknowledged, t.cleaned_tick
FROM tidings._identity AS i, (SELECT * FROM tidings._ticks ORDER BY id DESC LIMIT 1) AS t;
