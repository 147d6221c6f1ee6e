-- One row per line of an accepted or held batch.
select r._record as record, r._slot as slot, r._payload as payload, r._state as state, r._row_number as row_number,
    r._file_name as file_name, r._part as part, $record_kind as record_kind
from batches b
join raw_rows r on r._slot = b.slot
