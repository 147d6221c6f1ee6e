-- One row per document of an entity, with the snapshot that was current when it was attached.
-- A later file of the same name replaces it.
-- cached
with replacements as (
    select earlier.id, min(later.attached_at) as replaced_at
    from document_attachments as earlier
    inner join document_attachments as later
        on later.canonical_key = earlier.canonical_key
        and later.file_name = earlier.file_name
        and later.attached_at > earlier.attached_at
    where later.state = 'stored' or earlier.state = 'failed'
    group by earlier.id
),

-- The last version that had begun by then, or the first if none had.
candidates as (
    select
        attachments.*,
        versions.entity_id,
        versions.snapshot_id,
        row_number() over (
            partition by attachments.id
            order by case when versions.valid_from <= attachments.attached_at then versions.version end desc nulls last,
                versions.version
        ) as preference
    from document_attachments as attachments
    inner join entity_versions as versions on versions.canonical_key = attachments.canonical_key
)

select
    candidates.id,
    entity_id,
    snapshot_id,
    file_name,
    url as source_url,
    state,
    error,
    sha256,
    'files/' || sha256 as storage_key,
    size_bytes,
    attached_at,
    replaced_at,
    created_at
from candidates
left join replacements on replacements.id = candidates.id
where preference = 1
