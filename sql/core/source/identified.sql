-- One row per version, with the ids that users see.
select
    *,
    _id(key1, key2) as entity_id,
    content_id(_id(key1, key2), valid_from) as snapshot_id,
    $source as source_system,
    $entity_kind as entity_kind,
    $lead_channel as lead_channel
from versions
