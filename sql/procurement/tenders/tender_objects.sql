-- One row per thing bought, for each lot and customer of each version of a tender.
with objects as (
    select snapshot_id, entity_id, unnest(json_values(objects_json, '*')) as object_json
    from tender_snapshots
),

cells as (
    select
        snapshot_id,
        entity_id,
        json_cells(object_json, 'lot', 'customer', 'name', 'okpd2_code', 'quantity', 'unit', 'unit_price', 'price') as cell
    from objects
),

typed as (
    select
        snapshot_id,
        entity_id,
        parse_integer(cell['c0'], '.') as lot,
        coalesce(parse_integer(cell['c1'], '.'), 1) as customer,
        cell['c2'] as name,
        cell['c3'] as okpd2_code,
        parse_number(cell['c4'], '.') as quantity,
        cell['c5'] as unit,
        parse_number(cell['c6'], '.') as unit_price,
        parse_money(cell['c7'], '.') as stated_price
    from cells
)

select
    * exclude (stated_price),
    -- In a joint purchase the stated price is that of all customers together, and a sum would count it twice.
    coalesce(
        case when max(customer) over (partition by snapshot_id, lot) = 1 then stated_price end,
        try_cast(try_cast(quantity as decimal(18, 6)) * try_cast(unit_price as decimal(19, 6)) as decimal(18, 2))
    ) as price
from typed
