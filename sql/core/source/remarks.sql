-- One row per line that was rejected or skipped, and per value that could not be read.
with flagged as (
    select _sighting, external_id, _reject, _skip, _problem, _unreadable from sighted where _flagged
),

unreadable as (
    select _sighting, unnest(_unreadable) as entry from flagged where _skip is null
)

select _record as record, _omitted as kind, null as column_name, _text as value, _reason as reason
from raw_rows
where _omitted is not null
union all
select _sighting, case when _skip is null then 'rejected' else 'skipped' end, null, external_id, coalesce(_skip, _reject)
from flagged
where _skip is not null or _reject is not null
union all
select _sighting, 'noted', null, external_id, _problem from flagged where _problem is not null
union all
select
    _sighting, 'unreadable', split_part(entry, chr(9), 1), substr(entry, strpos(entry, chr(9)) + 1),
    'the value cannot be read as its column''s type, by the source''s decimal and date_order'
from unreadable
union all
select r._record, 'skipped', null, null, 'the mapping gives no row for it'
from raw_rows r
left anti join mapped m on m._record = r._state
where r._omitted is null
