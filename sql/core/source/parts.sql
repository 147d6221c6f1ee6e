-- What an assembly reads. A state is an entity as of one `fresh` batch that has it. For each kind of record, the
-- latest batch up to that one which has the entity supplies all its records of that kind.
with moments as (
    select _key1, _key2, _position, _slot, min(_sighting) as _sighting
    from winners
    group by _key1, _key2, _position, _slot
),

supplies as (
    select distinct _key1, _key2, _kind_id, _position from winners
),

supplied as (
    select
        m._key1, m._key2, m._slot, m._sighting, k._kind_id,
        last_value(s._position) ignore nulls over (
            partition by m._key1, m._key2, k._kind_id order by m._position
            rows between unbounded preceding and current row
        ) as _position
    from moments m
    join (select distinct _key1, _key2, _kind_id from winners) k on k._key1 = m._key1 and k._key2 = m._key2
    left join supplies s
        on s._key1 = m._key1 and s._key2 = m._key2 and s._kind_id = k._kind_id and s._position = m._position
)

select
    s._slot as _state, s._sighting as _record, w._sighting, w._observed_at, w._position,
    m.* exclude (_record)
from fresh f
join supplied s on s._slot = f.slot
join winners w on w._key1 = s._key1 and w._key2 = s._key2 and w._kind_id = s._kind_id and w._position = s._position
join mapped m on m._row = w._row
