-- One row per entity that appeared, was retired or returned, and per field that changed.
select
    first_discovered_at as changed_at, source_system, canonical_key, current_title as title, 'new' as change,
    null::text as field, null::text as old_value, null::text as new_value
from entity_states
union all
select
    c.changed_at, c.source_system, e.canonical_key, e.current_title,
    case when c.field <> 'is_active' then 'changed' when c.new_value = 'true' then 'returned' else 'retired' end,
    nullif(c.field, 'is_active') as field,
    case when c.field <> 'is_active' then c.old_value end as old_value,
    case when c.field <> 'is_active' then c.new_value end as new_value
from entity_changes c
join entity_states e on e.id = c.entity_id
