-- One row per quote behind a fact. Offsets count characters of the artifact's text from 0; the end is excluded.
select
    content_id(document_id, page_id, rule) as id,
    fact_id,
    document_id,
    content_id(document_id, page_id) as artifact_id,
    part,
    page,
    start_offset,
    end_offset,
    quote,
    rule,
    created_at
from _document_matches
