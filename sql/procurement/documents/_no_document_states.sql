-- No rows, in the shape of entity_document_states.
select '' as entity_id, '' as document_state
where false
