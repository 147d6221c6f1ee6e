-- `_publication` where nothing is pending.
select *, false as is_pending, valid_to is null as is_active, last_seen_at as last_discovered_at, is_last as is_shown
from _every_identified
