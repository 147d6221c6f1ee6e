-- One row per document, by key and time only: the download queue, and what it came to.
select
    external_id as id,
    canonical_key,
    min(file_name) as file_name,
    url,
    attached_at,
    case
        when bool_or(event = 'stored') then 'stored'
        when bool_or(event = 'failed') then 'failed'
        else 'fetching'
    end as state,
    max(sha256) as sha256,
    max(size_bytes) as size_bytes,
    max(error) as error,
    min(observed_at) as created_at
from document_log_records
group by external_id, canonical_key, url, attached_at
