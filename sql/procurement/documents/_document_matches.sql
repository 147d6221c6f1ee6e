-- One row per match in a document. Matches that say the same share a fact_id.
select
    content_id(documents.id, matches.fact_type, matches.value_text, matches.value_number, matches.unit) as fact_id,
    documents.id as document_id,
    documents.entity_id,
    documents.snapshot_id,
    documents.created_at,
    matches.*
from documents
inner join _file_matches as matches on matches.sha256 = documents.sha256
