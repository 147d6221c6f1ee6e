-- One row per answer to a webhook. It is stored in its lead's own commit, and has the lead's time.
select
    _record,
    "answer_id" as external_id,
    "answer_id" as answer_id,
    "source_system" as source_system,
    "entity_id" as entity_id,
    "canonical_key" as canonical_key,
    "payload_sha256" as payload_sha256,
    "idempotency_key" as idempotency_key,
    parse_bool("duplicate") as duplicate,
    "duplicate_of" as duplicate_of,
    cast("confidence" as double) as confidence,
    "evidence_json" as evidence_json,
    "request_json" is not null as forward,
    "request_json" as request_json,
    parse_time("answered_at") as answered_at
from input
