-- The typed columns of an entity's latest record.
select * exclude (
    entity_id, canonical_key, external_id, snapshot_id, version, is_active, source_record_id, first_discovered_at,
    last_discovered_at
)
from "{source}_current"
where entity_id = $1
