-- One row per entity that confirmed links join to others, directly or by a chain. is_contradicted says that two of
-- the project's members were rejected as a pair, and contradictions_json lists such pairs.
-- cached
with confirmed as (
    select l.from_key, l.to_key
    from _stated_links l
    join entity_states a on a.canonical_key = l.from_key
    join entity_states b on b.canonical_key = l.to_key
    where l.link_type = 'confirmed_same_project' and l.from_key <> l.to_key
),

grouped as (
    select connected_groups(from_key, to_key) as members from confirmed
),

listed as (
    select unnest(members) as member from grouped
),

members as (
    select member['member'] as canonical_key, content_id('project', member['least_member']) as project_id from listed
),

contradictions as (
    select
        a.project_id,
        '[' || string_agg(
            json_object('from_key', v.from_key, 'to_key', v.to_key, 'decided_by', v.decided_by, 'decided_at', v.decided_at),
            ',' order by v.from_key, v.to_key
        ) || ']' as contradictions_json
    from link_verdicts v
    join members a on a.canonical_key = v.from_key
    join members b on b.canonical_key = v.to_key and b.project_id = a.project_id
    where v.is_latest and v.verdict = 'reject'
    group by a.project_id
)

select
    m.project_id,
    e.id as entity_id,
    m.canonical_key,
    e.entity_kind,
    e.current_title,
    count(*) over (partition by m.project_id) as member_count,
    c.project_id is not null as is_contradicted,
    c.contradictions_json
from members m
join entity_states e on e.canonical_key = m.canonical_key
left join contradictions c on c.project_id = m.project_id
