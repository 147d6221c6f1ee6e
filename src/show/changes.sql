-- One row per changed field of an entity. Its retirements and returns show in its versions' times.
select version, field, old_value, new_value
from "{source}_changes"
where entity_id = $1 and field <> 'is_active'
order by version, field
