-- One row per identity: its latest version, with names, and the common price per kg where the unit has one weight.
-- A quote that a corrected bulletin dropped is not here. `canonical_key` is what `varve show` takes.
-- cached

with ranked as (
    select
        *,
        -- Two sources can carry one publisher's quote.
        row_number() over (partition by external_id order by last_discovered_at desc, canonical_key) as nth
    from ceasa_vigentes
)

select
    cotacao_id as id,
    external_id as chave_identidade,
    canonical_key,
    ceasa, uf, entreposto, categoria, produto, nome_original, classificacao, procedencia,
    ranked.unidade_original,
    unidade_normalizada,
    data_cotacao, preco_minimo, preco_comum, preco_maximo,
    cast(round(preco_comum / peso_kg, 4) as decimal(20, 4)) as preco_kg,
    situacao_mercado
from apresentacoes_unidade
right join ranked on ranked.apresentacao_unidade_id = apresentacoes_unidade.id
where nth = 1
-- In this order, one product's series is read from one part of the cached file.
order by produto, entreposto, data_cotacao, external_id
