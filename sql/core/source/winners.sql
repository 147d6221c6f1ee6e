-- One row per part that counts: of the rows of a batch with one key, kind and part key, one wins.
select _sighting, _slot, _position, _observed_at, _row, _key1, _key2, _kind_id
from (
    select
        s._sighting, s._slot, b.position as _position, b.observed_at as _observed_at,
        s._row, s._key1, s._key2, s._kind_id,
        row_number() over (
            partition by s._key1, s._key2, s._slot, s._part_id
            order by s._order desc nulls last, s._content desc, s._sighting
        ) as place
    from batches b
    join sighted s on s._slot = b.slot
    where s._valid
)
where place = 1
