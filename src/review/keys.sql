-- The canonical key of each entity that one of two keys or ids names.
select id, canonical_key from entity_states where canonical_key in ($1, $2) or id in ($1, $2)
