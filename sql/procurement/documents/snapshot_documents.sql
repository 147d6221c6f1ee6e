-- One row per snapshot and document that it has: its own, and those carried forward and not yet replaced.
select versions.snapshot_id, documents.id as document_id, documents.entity_id
from documents
inner join entity_versions as versions on versions.entity_id = documents.entity_id
where versions.snapshot_id = documents.snapshot_id
    or (
        versions.valid_from > documents.attached_at
        and (documents.replaced_at is null or versions.valid_from < documents.replaced_at)
    )
