-- Renames those triggers of a table whose order their rules' priorities and shortened names leave open.
--
-- Locks: the table, in ACCESS EXCLUSIVE mode, only if there are such triggers.
CREATE OR REPLACE FUNCTION tidings._rank_triggers(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    renaming text;
BEGIN
    FOR renaming IN
        WITH named AS (
            SELECT t.tgname AS name, tidings._trigger_name(r, right(t.tgname, 1),
                dense_rank() OVER (PARTITION BY split_part(t.tgname, ' ', 1) ORDER BY r.name COLLATE "C")) AS wanted
            FROM pg_trigger AS t JOIN tidings._rules_on($1) AS r ON t.tgname LIKE format('tidings%% %s_', r._id)
            WHERE t.tgrelid = $1 AND t.tgparentid = 0)
        SELECT format('ALTER TRIGGER %I ON %s RENAME TO %I', n.name, t.tgrelid::regclass, n.wanted)
        FROM named AS n JOIN pg_trigger AS t ON t.tgname = n.name
        -- From version 15, PostgreSQL renames the copies on partitions itself.
        WHERE n.name <> n.wanted AND (t.tgrelid = relation OR (current_setting('server_version_num')::int < 150000
            AND t.tgrelid IN (SELECT relid FROM pg_partition_tree(relation))))
    LOOP
        EXECUTE renaming;
    END LOOP;
END
$$;
