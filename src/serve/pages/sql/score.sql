-- One row per entity and reason for its score.
select entity_id, rule, points, reason from score_breakdowns
