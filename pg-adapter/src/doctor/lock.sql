-- No adapter can start while somebody else holds its advisory lock.
SELECT CASE WHEN pid IS NULL THEN 'a prepared transaction holds the adapter''s lock'
        ELSE format('session %s of role %s holds the adapter''s lock, and may not run an adapter', pid, quote_ident(role))
    END,
    CASE WHEN pid IS NULL THEN 'find it in pg_prepared_xacts, and commit it or roll it back'
        ELSE format('SELECT pg_terminate_backend(%s);', pid)
    END
FROM tidings._source_holders()
WHERE NOT is_adapter
ORDER BY pid
