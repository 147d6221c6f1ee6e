-- CEASA-RS: one row per line of the spreadsheet. Categories are section rows; the first stands above the header.

with lines as (
    select
        _record,
        'CEASA-RS' as ceasa,
        'RS' as uf,
        case
            when concat(_title, ' ', _part, ' ', _file_name) ~* 'caxias|ceasa.serra' then 'Caxias do Sul'
            else 'Porto Alegre'
        end as mercado,
        coalesce(nullif(_section, ''), regexp_match(_title, '(?:^|\n)([^\d\n]+)$')[1]) as grupo,
        "Produto" as nome,
        "UND" as unidade,
        -- The size of a box or a bunch ends the product's name.
        case when "UND" !~* '^(kg|und?|dz)$'
            then regexp_match("Produto", '(?i)(\d+(?:,\d+)? ?(?:dz|und?|kg|g))\)?$')[1]
        end as tamanho,
        cast(null as varchar) as procedencia,
        cast(null as varchar) as classificacao,
        concat(_title, ' | ', _part, ' | ', _file_name) as datado,
        "Mínimo" as minimo,
        "Mais frequente" as comum,
        "Max" as maximo,
        cast(null as varchar) as situacao,
        cast(null as varchar) as skip,
        cast(null as varchar) as hold
    from input
),

-- include: _ceasa_quote
