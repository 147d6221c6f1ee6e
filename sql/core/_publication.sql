-- One row per version, and whether its entity shows it. An entity whose last version is pending shows the last one
-- that is not, or else the pending one.
-- needs: pending_snapshots else _all_published
with marked as (
    select v.*, p.snapshot_id is not null as is_pending
    from (select distinct snapshot_id from pending_snapshots) p
    right join _every_identified v on v.snapshot_id = p.snapshot_id
),

latest as (
    select
        *,
        first_value(valid_to) over newest_first is null as is_active,
        first_value(last_seen_at) over newest_first as last_discovered_at
    from marked
    window newest_first as (partition by key1, key2 order by version desc)
)

select *, row_number() over (partition by key1, key2 order by is_pending, version desc) = 1 as is_shown
from latest
