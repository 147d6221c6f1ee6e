-- One row per year and budget level of each version of a funded object.
--
-- A stated total stands beside its levels, so sum one level, or the rows where `is_counted`.
with items as (
    select *, unnest(json_values(funding_json, '*')) as item from financing_snapshots
),

cells as (
    select *, json_cells(item, 'year', 'budget_level', 'amount_rub', 'is_counted') as cell from items
)

select
    snapshot_id,
    entity_id,
    version,
    valid_from,
    valid_to,
    program,
    object_name,
    cell['c0']::int as year,
    cell['c1'] as budget_level,
    parse_money(cell['c2'], '.') as amount_rub,
    parse_bool(cell['c3']) as is_counted
from cells
