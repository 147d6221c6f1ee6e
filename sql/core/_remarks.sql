-- One row per thing to say about a line of an accepted or held batch.
select
    b.batch_id,
    b.source_system,
    l.file_name,
    l.part,
    l.row_number,
    r.kind,
    r.column_name,
    r.value,
    r.reason,
    case when l.payload is not null then _record_id(b.batch_id, l.record) end as source_record_id
from (select * from _every_remarks union all select * from _every_conflicts) r
join _every_lines l on l.record = r.record
join _batches b on b.slot = l.slot
