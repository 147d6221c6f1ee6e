-- One row per entity that has a status. A pack that processes or scores entities overrides it.
-- deferred: entity_id, processing_status, relevance_status
-- empty
select '' as entity_id, '' as processing_status, '' as relevance_status where false
