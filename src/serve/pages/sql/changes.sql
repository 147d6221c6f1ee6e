-- One row per changed field of entity $1.
select version, field, old_value, new_value, changed_at from entity_changes where entity_id = $1 order by field
