-- One row per accepted batch: how many entities it brought, changed, retired and brought back.
select
    b.batch_id,
    b.source_system,
    b.observed_at,
    coalesce(o.new, 0) as new,
    coalesce(o.changed, 0) as changed,
    coalesce(o.retired, 0) as retired,
    coalesce(o.returned, 0) as returned
from _batches b
left join (
    select
        slot,
        count(*) filter (where outcome = 'new') as new,
        count(*) filter (where outcome = 'changed') as changed,
        count(*) filter (where outcome = 'retired') as retired,
        count(*) filter (where outcome = 'returned') as returned
    from _every_outcomes
    group by slot
) o on o.slot = b.slot
where b.state = 'accepted'
