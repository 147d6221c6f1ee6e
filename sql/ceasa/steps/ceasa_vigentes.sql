-- One row per quote in force in each source of the pack, with the ids of all that it refers to.

with quotes as (
    select * from ceasa_pr_current
    union all
    select * from ceasa_rj_current
    union all
    select * from ceasa_rs_current
    union all
    select * from prohort_current
    union all
    select * from ceagesp_current
    union all
    select * from ceasa_csv_current
)

select
    *,
    content_id(external_id, preco_minimo, preco_comum, preco_maximo, situacao_mercado) as cotacao_id,
    -- include: _ceasa_ids
from quotes
where is_active
