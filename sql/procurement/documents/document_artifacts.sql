-- One row per page of a document, with its text. What cannot be read has one row with no page, and a reason.
select
    content_id(documents.id, pages.page_id) as id,
    documents.id as document_id,
    pages.position,
    pages.part,
    pages.format,
    pages.page,
    pages.state,
    pages.reason,
    pages.text,
    documents.created_at
from documents
inner join _file_pages as pages on pages.sha256 = documents.sha256
