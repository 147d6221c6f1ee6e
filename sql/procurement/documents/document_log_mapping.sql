-- One row per thing that happened to a document: wanted, stored or failed.
select
    _record,
    content_id("canonical_key", coalesce("url", "sha256"), "attached_at") as external_id,
    "canonical_key" as canonical_key,
    "file_name" as file_name,
    "url" as url,
    parse_time("attached_at") as attached_at,
    "event" as event,
    "sha256" as sha256,
    parse_integer("size_bytes") as size_bytes,
    "error" as error
from input
