-- One row per entity: where its documents stand, and whether its score makes it worth a look.
-- deferred: entity_id, processing_status, relevance_status
select
    scores.entity_id,
    coalesce(documents.document_state, 'no_documents') as processing_status,
    scores.relevance_status
from entity_scores as scores
left join entity_document_states as documents on documents.entity_id = scores.entity_id
