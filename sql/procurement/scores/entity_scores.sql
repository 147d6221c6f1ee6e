-- One row per entity: the sum of its points, and what that makes it.
with totals as (
    select entity_id, sum_rules(rules, (select array_agg([rule, points::text]) from score_rules)) as score
    from score_matches
)

select
    entity_id,
    score,
    case when score >= 50 then 'relevant' when score >= 25 then 'needs_review' else 'not_relevant' end as relevance_status
from totals
