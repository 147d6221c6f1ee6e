-- One row per document that no later file has replaced.
select id, entity_id, file_name, source_url, state, error, attached_at from documents where replaced_at is null
