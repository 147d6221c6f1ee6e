-- CEAGESP: one row per line of a category's table, whose first row gives the category and the date.

with cells as (
    select
        _record,
        coalesce(nullif(_section, ''), _title) as caption,
        "Produto" as nome,
        "Classificação" as classificacao,
        "Uni/Peso" as unidade,
        "Quilo" as quilos,
        "Menor" as minimo,
        "Comum" as comum,
        "Maior" as maximo
    from input
),

lines as (
    select
        _record,
        'CEAGESP' as ceasa,
        'SP' as uf,
        coalesce(
            initcap(lower(regexp_match(caption, '(?im)Entreposto: *(.+?) *(?:Categoria:|Data:|$)')[1])), 'São Paulo'
        ) as mercado,
        regexp_match(caption, '(?im)Categoria: *(.+?)[ |–-]*(?:Data:|Entreposto:|$)')[1] as grupo,
        nome, unidade,
        case when upper(unidade) <> 'KG' and quilos ~ '[1-9]' then quilos || ' kg' end as tamanho,
        cast(null as varchar) as procedencia,
        classificacao,
        caption as datado,
        minimo, comum, maximo,
        cast(null as varchar) as situacao,
        cast(null as varchar) as skip,
        cast(null as varchar) as hold
    from cells
),

-- include: _ceasa_quote
