-- Each skipped error is an event that was not sent, so it is reported until somebody has seen to it.
SELECT DISTINCT ON (rule)
    format('rule %s has skipped errors (%s kept in tidings.rule_errors), whose cause must be mended first; '
        'the last, at %s: %s', to_json(rule), count(*) OVER (PARTITION BY rule), date_trunc('second', at), message),
    format('SELECT tidings.clear_errors(%L);', rule)
FROM tidings.rule_errors
ORDER BY rule, at DESC
