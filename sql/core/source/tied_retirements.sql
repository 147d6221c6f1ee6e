-- `retirements` for batches of one time. A dump replaces those before it, and they leave no trace in `versions`.
with dumps as (
    select b.slot, b.position, b.observed_at, s.scope from batches b join scopes s on s.slot = b.slot where b.is_full
),

seen as (
    select b.position, b.observed_at, o.scope, o.key1, o.key2
    from batches b
    join observations o on o.slot = b.slot
    where o.is_valid
),

had as (
    select d.slot, v.key1, v.key2
    from dumps d
    join versions v on v.scope = d.scope
    where v.valid_from < d.observed_at and (v.valid_to is null or v.valid_to >= d.observed_at)
    union
    select d.slot, o.key1, o.key2
    from dumps d
    join seen o on o.scope = d.scope and o.observed_at = d.observed_at and o.position < d.position
)

select h.slot, count(*) as active, count(*) filter (where o.slot is null) as retired
from had h
left join (select distinct slot, key1, key2 from observations) o
    on o.slot = h.slot and o.key1 = h.key1 and o.key2 = h.key2
group by h.slot
