-- One row per page of each distinct file, as the newest extractor read it.
with ranked as (
    select
        *,
        rank() over (partition by sha256 order by extractor desc) as age,
        row_number() over (partition by external_id order by observed_at, source_record_id) as copy
    from document_pages_records
)

select external_id as page_id, sha256, position, part, format, page, state, reason, text
from ranked
where age = 1 and copy = 1
