-- A rule that was disabled on purpose is no fault.
SELECT format('rule %s: %s', to_json(rule), problem), fix FROM tidings.rule_status WHERE state = 'broken' ORDER BY rule
