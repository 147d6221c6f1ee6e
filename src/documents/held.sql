-- The files that an entity has now. No row at all means that there is no such entity.
select documents.sha256
from entities
left join documents on documents.entity_id = entities.id and documents.replaced_at is null
where entities.canonical_key = $1
