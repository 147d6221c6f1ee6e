-- One row per changed field. A retirement and a return change `is_active`.
with steps as (
    select
        key1, key2, version, valid_from, first_state,
        lag(first_state) over w as old_state,
        lag(is_retired) over w as is_return
    from versions
    where version > 1 or not is_last
    window w as (partition by key1, key2 order by version)
),

fields as (
    select s.key1, s.key2, s.version, s.valid_from, unnest(_changes(o.fields, n.fields)) as change
    from steps s
    join material o on o._row = s.old_state
    join material n on n._row = s.first_state
)

select
    _id(key1, key2) as entity_id, version, change['field'] as field, change['old'] as old_value,
    change['new'] as new_value, valid_from as changed_at, $source as source_system
from fields
union all
select _id(key1, key2), version, 'is_active', 'true', 'false', valid_to, $source from versions where is_retired
union all
select _id(key1, key2), version, 'is_active', 'false', 'true', valid_from, $source from steps where is_return
