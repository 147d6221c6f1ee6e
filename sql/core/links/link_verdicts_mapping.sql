-- One row per verdict on a pair of entities, which are named by their canonical keys.
select
    _record,
    content_id("from_key", "to_key", "decided_at", "after_commit") as external_id,
    case
        when "from_key" is null or "to_key" is null or "from_key" = "to_key" then 'a verdict needs two different keys'
        when coalesce("verdict", '') not in ('confirm', 'reject') then 'a verdict is confirm or reject'
    end as _reject,
    least("from_key", "to_key") as from_key,
    greatest("from_key", "to_key") as to_key,
    "verdict" as verdict,
    "decided_by" as decided_by,
    parse_time("decided_at") as decided_at,
    parse_integer("after_commit") as after_commit
from input
