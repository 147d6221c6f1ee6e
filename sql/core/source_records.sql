-- One row per record of an accepted or held batch, as it came, with its place in the original.
select
    _record_id(b.batch_id, l.record) as id,
    b.batch_id,
    b.source_system,
    case when b.ingest_mode = 'webhook' then 'webhook_payload' else coalesce(k.record_kind, l.record_kind) end
        as record_kind,
    k.external_id,
    coalesce(k.source_url, b.source_url) as source_url,
    p.payload_json,
    encode(sha256(p.payload_json), 'hex') as payload_hash,
    b.created_at as received_at,
    b.observed_at,
    l.file_name,
    l.part,
    l.row_number
from _batches b
join _every_lines l on l.slot = b.slot
left join _record_keys k on k.state = l.state
left join _payloads p on p.payload = l.payload
where l.payload is not null
