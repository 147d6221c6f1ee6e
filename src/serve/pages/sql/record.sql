-- The record $1 of batch $2, as it came.
select batch_id, file_name, row_number, payload_json from source_records where id = $1 and batch_id = $2
