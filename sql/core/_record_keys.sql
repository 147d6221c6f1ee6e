-- One row per mapped record of any source.
-- deferred: state bigint, external_id, record_kind, source_url, is_accepted boolean, is_rejected boolean
select * from _every_record_keys
