-- One row per line that is no data, such as a title, a section heading or a total.
select batch_id, source_system, file_name, part, row_number, value, reason from _remarks where kind = 'skipped'
