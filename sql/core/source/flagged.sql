-- One row per mapped row that bears on whether its batch is suspect.
select _sighting, _key1 is null as is_keyless, _reject, _skip is not null as is_skipped, _hold, _unreadable
from sighted
where _flagged
