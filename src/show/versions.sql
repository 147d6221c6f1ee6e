-- One row per version of an entity.
select version, valid_from, valid_to, publication_state, source_record_id
from entity_snapshots
where entity_id = $1
order by version
