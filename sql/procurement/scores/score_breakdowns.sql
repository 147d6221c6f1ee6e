-- One row per entity and scoring rule that applies to it now.
with matches as (
    select entity_id, unnest(string_to_array(rules, ' ')) as rule from score_matches
)

select
    content_id(matches.entity_id, matches.rule) as id,
    matches.entity_id,
    entities.current_published_snapshot_id as snapshot_id,
    matches.rule,
    score_rules.points,
    score_rules.reason
from matches
inner join score_rules on score_rules.rule = matches.rule
inner join entities on entities.id = matches.entity_id
