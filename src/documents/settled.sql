-- A source's links that are not to be queued again: stored, queued already, or failed three times.
select canonical_key, url, min(file_name) as file_name, min(attached_at) as attached_at
from document_attachments
where url is not null and starts_with(canonical_key, $1 || ':')
group by canonical_key, url
having bool_or(state <> 'failed') or count(*) >= 3
