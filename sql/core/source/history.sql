-- One row per version, with the typed columns of its first record.
select
    _snapshot_id(v.key1, v.key2, v.valid_from) as snapshot_id, _id(v.key1, v.key2) as entity_id,
    t.external_id, v.version, v.valid_from, v.valid_to,
    _record_id(b.batch_id, v.first_record) as source_record_id,
    t.* exclude (_row, external_id)
from versions v
left join _batches b on b.slot = _slot(v.first_record)
left join typed t on t._row = v.first_state
