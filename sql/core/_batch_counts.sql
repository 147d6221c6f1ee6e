-- One row per accepted or held batch: the records that its mapping accepts and rejects.
-- deferred: slot bigint, accepted bigint, rejected bigint
select
    l.slot,
    count(*) filter (where k.is_accepted) as accepted,
    count(*) filter (where k.is_rejected and not k.is_accepted) as rejected
from _record_keys k
join _every_lines l on l.state = k.state
where l.payload is not null
group by l.slot
