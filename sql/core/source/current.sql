-- One row per entity, with the typed columns of its latest record.
select
    _id(v.key1, v.key2) as entity_id, concat($source, ':', t.external_id) as canonical_key, t.external_id,
    _snapshot_id(v.key1, v.key2, v.valid_from) as snapshot_id, v.version,
    v.valid_to is null as is_active,
    _record_id(b.batch_id, v.last_record) as source_record_id,
    v.first_discovered_at, v.last_seen_at as last_discovered_at,
    t.* exclude (_row, external_id)
from versions v
left join _batches b on b.slot = _slot(v.last_record)
left join typed t on t._row = v.last_state
where v.is_last
