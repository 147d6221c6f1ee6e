-- One row per link between two entities. Links propose and explain; they never merge. created_at is the time of the
-- verdict, or else when the later of the two entities was first seen.
-- cached
with judged as (
    select distinct from_key, to_key from link_verdicts
),

links as (
    select * from _stated_links
    union all
    select m.*, null as decided_at
    from judged j
    right anti join _matches m
        on j.from_key = least(m.from_key, m.to_key) and j.to_key = greatest(m.from_key, m.to_key)
),

-- A pair has one link of each type, and a confirmed pair is no longer a possible one.
ranked as (
    select
        *,
        row_number() over (
            partition by
                least(from_key, to_key),
                greatest(from_key, to_key),
                replace(link_type, 'confirmed_', 'possible_')
            order by link_type, confidence desc nulls last, evidence_json, from_key
        ) as place
    from links
    where from_key <> to_key
)

select
    content_id('link', l.link_type, least(a.id, b.id), greatest(a.id, b.id)) as id,
    a.id as from_entity_id,
    b.id as to_entity_id,
    l.link_type,
    l.confidence,
    l.evidence_json,
    coalesce(l.decided_at, greatest(a.first_discovered_at, b.first_discovered_at)) as created_at,
    l.from_key,
    l.to_key
from ranked l
join entity_states a on a.canonical_key = l.from_key
join entity_states b on b.canonical_key = l.to_key
where l.place = 1
