-- `store/levels.py` applies a skill's policy to the runs that it shares with other skills.
DROP TRIGGER IF EXISTS other_skill_tightened;

-- Format 1 ordered the levels on one scale, so a unit could be federated although its own label, or its
-- skill, allowed no gradients.
UPDATE units SET privacy_level = 'private'
WHERE privacy_level = 'federated' AND (
    (own_privacy_level = 'aggregated' AND own_visibility != 'network')
    OR skill IN (SELECT name FROM skills WHERE json_extract(applied, '$.privacy_level') = 'aggregated')
);

-- An erased trace that allowed no channel keeps its conversation closed, whatever is erased after it.
UPDATE privacy_units SET erased_level = 'private' WHERE erased_level = 'aggregated' AND erased_visibility != 'network';

CREATE TRIGGER erased_trace_closes_conversation AFTER DELETE ON units
WHEN old.privacy_unit IS NOT NULL AND old.privacy_level = 'aggregated' AND old.visibility != 'network'
BEGIN UPDATE privacy_units SET erased_level = 'private' WHERE id = old.privacy_unit; END;
