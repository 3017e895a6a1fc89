-- Each table of the store has four triggers. Without them a change to a rule is stored, and never takes effect.
SELECT format('a trigger of %s is missing or disabled, so changes to that table are not compiled', store),
    'run `tidings install`'
FROM unnest('{tidings.notification_types,tidings.rules,tidings.rule_notifications}'::regclass[]) AS store
WHERE (SELECT count(*) FROM pg_trigger WHERE tgrelid = store AND tgenabled IN ('O', 'A')) < 4
