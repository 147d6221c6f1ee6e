-- Each tender that a pull has found, once for its detail and once for its results, in the order
-- in which to spend a quota: what has not just failed, what was never fetched, what closes last.
with pulled as (
    select distinct source_records.external_id
    from source_records
    inner join source_batches on source_batches.id = source_records.batch_id
    where source_batches.source_system = $1 and source_batches.ingest_mode = 'api'
),

latest as (
    select call, subject, logged_at, coalesce(status in (200, 404), false) as is_answered,
        row_number() over (partition by call, subject order by position desc, logged_at desc) as recency
    from pull_events
    where source_system = $1 and subject is not null
),

tenders as (
    select calls.call, entities.external_id,
        coalesce(entities.current_deadline_at, entities.first_discovered_at) as closes_at,
        case when latest.is_answered then latest.logged_at end as fetched_at,
        case when not latest.is_answered then latest.logged_at end as failed_at
    from entities
    inner join pulled on pulled.external_id = entities.external_id
    cross join (values ('purchase'), ('results')) as calls (call)
    left join latest on latest.call = calls.call and latest.subject = entities.external_id and latest.recency = 1
    where entities.source_system = $1 and entities.is_active
)

select call, external_id, closes_at, fetched_at
from tenders
order by failed_at nulls first, fetched_at nulls first, closes_at desc, external_id
