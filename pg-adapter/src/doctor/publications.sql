-- The setting that lets an installation go ahead says that the subscribers can take the tables of Tidings.
SELECT format('publication %I is FOR ALL TABLES, and a subscriber that lacks the tables of Tidings stops replicating',
        pubname),
    format('make the publication list its tables; or, if its subscribers can take those of Tidings, have a superuser '
        'run ALTER DATABASE %I SET tidings.allow_publication = on', current_database())
FROM pg_publication
WHERE puballtables AND nullif(current_setting('tidings.allow_publication', true), '')::boolean IS NOT TRUE
ORDER BY pubname
