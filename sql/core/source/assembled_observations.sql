-- Like mapped_observations, for a source whose entities are assembled from parts.
select
    _slot(_record) as slot, _record as record, _row as state, _content as content, _key1 as key1, _key2 as key2,
    _material as material, _scope as scope, 0 as rank, _valid as is_valid
from states
where _key1 is not null
union all
select slot, record, state, content, key1, key2, material, scope, 0, is_valid
from mapped_observations
where not is_valid
