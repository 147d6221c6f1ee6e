-- One row per mapped row and line of a batch that gave it.
select r._record as _sighting, r._slot, r._row_number, m.*
from mapped m
join raw_rows r on r._state = m._record
