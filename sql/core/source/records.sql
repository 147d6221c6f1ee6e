-- One row per mapped record of an accepted batch, each time that it was seen.
select
    _record_id(b.batch_id, r._record) as source_record_id, b.batch_id, b.observed_at, r._row_number as row_number,
    m.* exclude (_record)
from batches b
join raw_rows r on r._slot = b.slot
join accepted m on m._record = r._state
where b.is_accepted
