-- One row per entity that has documents: where their processing stands.
-- needs: document_log else _no_document_states
-- cached
with readable as (
    select distinct sha256 from document_pages_records where state = 'parsed'
)

select
    documents.entity_id,
    case
        when bool_or(documents.state = 'fetching') then 'fetching_documents'
        when bool_or(documents.state = 'failed') then 'documents_failed'
        when count(readable.sha256) = 0 then 'documents_unreadable'
        else 'documents_parsed'
    end as document_state
from documents
left join readable on readable.sha256 = documents.sha256
where documents.replaced_at is null
group by documents.entity_id
