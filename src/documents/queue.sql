-- A source's documents that wait to be downloaded.
select canonical_key, file_name, url, to_char(attached_at, '%Y-%m-%dT%H:%M:%S%.6fZ') as attached_at
from document_attachments
where state = 'fetching' and starts_with(canonical_key, $1 || ':')
order by attached_at, canonical_key, url
