-- One row per version, with the ids that users see. A view that joins wide columns makes them after its joins, so
-- that its hash tables hold only numbers.
select
    *,
    _id(key1, key2) as entity_id,
    _snapshot_id(key1, key2, valid_from) as snapshot_id,
    $source as source_system,
    $entity_kind as entity_kind,
    $lead_channel as lead_channel
from versions
