-- One row per full dump: how many entities its scope had before it, and how many it retires.
select c.slot, count(*) as active, count(*) filter (where v.is_retired and v.valid_to = c.observed_at) as retired
from calendar c
join versions v on v.scope = c.scope
where c.is_full and v.valid_from < c.observed_at and (v.valid_to is null or v.valid_to >= c.observed_at)
group by c.slot
