-- One row per row that shares its key with a different row of its batch.
with contested as (
    select _slot, _key1, _key2, _part_id
    from sighted
    where _valid
    group by _slot, _key1, _key2, _part_id
    having min(_content) <> max(_content)
)

select
    s._sighting as record, 'conflict' as kind, 'external_id' as column_name, s.external_id as value,
    case
        when row_number() over (
            partition by s._slot, s._key1, s._key2, s._part_id
            order by s._order desc nulls last, s._content desc, s._sighting
        ) = 1 then 'rows with this key differ; this one is used'
        else 'rows with this key differ; another is used'
    end as reason
from contested c
join sighted s on s._slot = c._slot and s._key1 = c._key1 and s._key2 = c._key2 and s._part_id = c._part_id
where s._valid
