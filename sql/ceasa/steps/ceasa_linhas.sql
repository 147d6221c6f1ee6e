-- One row per sighting of a quote, from every source of the pack, with the ids of all that it refers to.

with sightings as (
    select 'ceasa_pr' as source_system, * from ceasa_pr_records
    union all
    select 'ceasa_rj' as source_system, * from ceasa_rj_records
    union all
    select 'ceasa_rs' as source_system, * from ceasa_rs_records
    union all
    select 'prohort' as source_system, * from prohort_records
    union all
    select 'ceagesp' as source_system, * from ceagesp_records
    union all
    select 'ceasa_csv' as source_system, * from ceasa_csv_records
)

select
    *,
    content_id(external_id, preco_minimo, preco_comum, preco_maximo, situacao_mercado) as cotacao_id,
    -- include: _ceasa_ids
from sightings
