-- One row per answer that source $1 has given and whose lead still counts, oldest first.
select entity_id, canonical_key, duplicate, duplicate_of, payload_sha256, idempotency_key, answered_at
from webhook_answers_records
where
    source_system = $1
    and answered_at in (select observed_at from source_batches where source_system = $1 and state = 'accepted')
order by answered_at
