-- An author's rules write with its rights, so they fail their writers once it has lost one.
SELECT format('the author %s may no longer write events', author),
    format('SELECT tidings.grant_author(%L);', author)
FROM (SELECT schema, role::regrole AS author FROM tidings._author_roles WHERE id > 0) AS authors
WHERE NOT (
    has_schema_privilege(author, 'tidings', 'USAGE') AND has_schema_privilege(author, schema, 'USAGE')
    AND has_sequence_privilege(author, 'tidings._serial', 'USAGE')
    AND has_sequence_privilege(author, 'tidings._slot', 'SELECT, USAGE')
    AND (SELECT bool_and(has_column_privilege(author, 'tidings._outbox_' || slot, attribute, 'INSERT'))
         FROM generate_series(0, 2) AS slot, unnest('{version,data}'::text[]) AS attribute))
