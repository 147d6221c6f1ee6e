-- A source's documents that wait to be downloaded.
select canonical_key, file_name, url, attached_at
from document_attachments
where state = 'fetching' and starts_with(canonical_key, $1 || ':')
order by attached_at, canonical_key, url
