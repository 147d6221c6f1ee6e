-- The entities that a key may mean, the surest first.
select id, canonical_key, source_system, entity_kind, is_active, first_discovered_at, last_discovered_at,
    processing_status, relevance_status
from entities
where canonical_key = $1 or id = $1 or external_id = $1
order by canonical_key = $1 desc, canonical_key
limit 10
