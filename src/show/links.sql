-- One row per link from or to an entity.
select l.link_type, l.confidence, l.evidence_json, e.canonical_key, e.current_title as title
from entity_links l
join entities e on e.id = case when l.from_entity_id = $1 then l.to_entity_id else l.from_entity_id end
where $1 in (l.from_entity_id, l.to_entity_id)
order by l.confidence desc nulls last, e.canonical_key
