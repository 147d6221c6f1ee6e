-- One row per mapped record.
select
    _record as state, min(external_id) as external_id, min(_kind) as record_kind, min(_url) as source_url,
    bool_or(_valid) as is_accepted, bool_or(_skip is null and _reject is not null) as is_rejected
from keyed
group by _record
