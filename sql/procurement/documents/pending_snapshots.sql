-- One row per snapshot that waits for a download. One that was published before the wait began stays so.
-- needs: document_log
-- cached
select distinct versions.snapshot_id
from document_attachments as attachments
inner join entity_versions as versions on versions.canonical_key = attachments.canonical_key
where attachments.state = 'fetching' and versions.valid_from >= attachments.attached_at
