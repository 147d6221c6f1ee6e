-- One row per lot of each version of a tender. `lot` counts from 1; `number` is the source's own, if it differs.
with lots as (
    select snapshot_id, entity_id, unnest(json_values(lots_json, '*')) as lot_json
    from tender_snapshots
),

cells as (
    select snapshot_id, entity_id, json_cells(lot_json, 'lot', 'number', 'title', 'price', 'currency') as cell
    from lots
)

select
    snapshot_id,
    entity_id,
    parse_integer(cell['c0'], '.') as lot,
    coalesce(cell['c1'], cell['c0']) as number,
    cell['c2'] as title,
    parse_money(cell['c3'], '.') as price,
    coalesce(match_words(cell['c4'], (select array_agg([words, currency]) from currencies)), cell['c4']) as currency
from cells
