-- A source's log, from the end of its last finished run on.
with entries as (
    select * from pull_events where source_system = $1
)

select source_system, position, event, subject, status, sha256,
    coalesce(call, '') as call,
    coalesce(request, '') as request,
    to_char(logged_at, '%Y-%m-%dT%H:%M:%S%.6fZ') as logged_at,
    to_char(window_from, '%Y-%m-%dT%H:%M:%SZ') as window_from,
    to_char(window_to, '%Y-%m-%dT%H:%M:%SZ') as window_to
from entries
where position >= (select coalesce(max(position), 0) from entries where event = 'finished')
order by position, logged_at
