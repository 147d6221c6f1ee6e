-- One row per version of an entity: only its key and its times, which is all that pending_snapshots may read.
select v.snapshot_id, v.entity_id, s.canonical_key, v.source_system, v.version, v.valid_from, v.valid_to, v.is_last
from _every_identified v
left join _states s on s.state = v.first_state
