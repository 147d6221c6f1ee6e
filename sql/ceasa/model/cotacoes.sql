-- One row per distinct identity, prices and situation. Its keys do not depend on the collection, so a bulletin that is
-- downloaded again adds nothing. `coleta_id` is the first collection that had it.
-- cached

with sightings as (
    select
        ceasa_linhas.*,
        coleta_id,
        row_number() over (partition by cotacao_id order by ceasa_linhas.observed_at, coleta_id, row_number) as nth
    from ceasa_lotes
    join ceasa_linhas on ceasa_linhas.batch_id = ceasa_lotes.batch_id
)

select
    cotacao_id as id,
    cotacao_id as chave_unica,
    external_id as chave_identidade,
    coleta_id, entreposto_id, categoria_id, produto_alias_id, apresentacao_unidade_id,
    data_cotacao, preco_minimo, preco_comum, preco_maximo, procedencia, classificacao, situacao_mercado
from sightings
where nth = 1
