-- One row per version of an entity, with the line that it came from.
select
    s.version, s.valid_from, s.valid_to, s.publication_state,
    r.batch_id, r.file_name, r.part, r.row_number
from entity_snapshots s
left join source_records r on r.id = s.source_record_id
where s.entity_id = $1
order by s.version
