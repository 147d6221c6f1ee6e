-- Any other market: one row per line of a CSV or Excel file that uses the model's own column names.

with lines as (
    select
        _record,
        coalesce("ceasa", 'Outras') as ceasa,
        upper("uf") as uf,
        coalesce("entreposto", "ceasa", upper("uf"), 'Não informado') as mercado,
        "categoria" as grupo,
        "produto" as nome,
        "unidade" as unidade,
        cast(null as varchar) as tamanho,
        "procedencia" as procedencia,
        "classificacao" as classificacao,
        -- The day as it is written: a time of midnight in UTC must not move it to the day before.
        cast(parse_date(regexp_replace("data_cotacao", '(T|\s+)\d\d?:.*|T\d{4}.*', '')) as varchar) as datado,
        "preco_minimo" as minimo,
        "preco_comum" as comum,
        "preco_maximo" as maximo,
        "situacao_mercado" as situacao,
        cast(null as varchar) as skip,
        cast(null as varchar) as hold
    from input
),

-- include: _ceasa_quote
