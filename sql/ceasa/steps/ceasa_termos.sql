-- One row per combination of names that a quote has used. The small tables read it instead of every quote.
-- cached

with names as (
    select distinct
        ceasa, ceasa_nome, uf, entreposto, entreposto_nome, categoria, produto, nome_original, unidade_original, tamanho
    from ceasa_linhas
)

select
    *,
    -- include: _ceasa_ids
from names
