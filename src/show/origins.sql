-- One row per record whose id is in a list. An id begins with its batch's, so only those batches are read.
select id, batch_id, file_name, part, row_number
from source_records
where strpos($1, batch_id) > 0 and array_has(string_to_array($1, ' '), id)
