-- One row per batch: a file, a folder, an archive, a pull or a group of webhooks. Rows read are accepted, rejected or
-- skipped; a retracted batch has no such counts.
with counted as (
    select
        b.*,
        case when b.state <> 'retracted' then coalesce(c.accepted, 0) end as rows_accepted,
        case when b.state <> 'retracted' then b.rows_unread + coalesce(c.rejected, 0) end as rows_rejected
    from _batches b
    left join _batch_counts c on c.slot = b.slot
)

select
    batch_id as id,
    source_system,
    ingest_mode,
    file_name,
    storage_key,
    metadata,
    created_at,
    observed_at,
    file_sha256,
    is_full_refresh,
    state,
    hold_reason,
    source_url,
    rows_read,
    rows_new,
    rows_accepted,
    rows_rejected,
    rows_read - rows_accepted - rows_rejected as rows_skipped
from counted
