-- One row per version of entity $1, the latest first.
select version, valid_from, valid_to, source_record_id from entity_snapshots where entity_id = $1 order by version desc
