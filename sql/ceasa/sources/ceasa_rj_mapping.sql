-- CEASA-RJ: one row per line of a bulletin. The date is in each page's title, and categories are numbered headings.

with cells as (
    select
        _record, _title, _row_number,
        concat(_batch, '/', _file_name, '/', _part) as bulletin,
        "Produtos" as label,
        "Tipo" as tipo,
        "Unidade Embalagem" as unidade,
        "Min" as minimo,
        "Modal" as comum,
        "Max" as maximo
    from input
),

kinds as (
    select
        *,
        case
            when concat_ws(' ', label, tipo, minimo, comum, maximo) ~ '\d,\d\d( |$)' then 'line'
            when label ~* '^(\d+ ?[.)–-]|frutas |hortali[cç]as )' and unidade is null then 'category'
            when label ~ ':' or coalesce(label, unidade) is null then 'note'
            else 'line'
        end as kind
    from cells
),

placed as (
    select
        *,
        last_value(case when kind = 'category' then label end) ignore nulls over page as grupo,
        -- A further type of the same product may leave the name out.
        last_value(case kind when 'line' then label when 'category' then '' end) ignore nulls over page as nome
    from kinds
    window page as (partition by bulletin order by _row_number rows unbounded preceding)
),

lines as (
    select
        _record,
        'CEASA-RJ' as ceasa,
        'RJ' as uf,
        coalesce(
            initcap(lower(regexp_match(_title, '(?i)\b(?:Unidade|Mercado)(?: de |: ?)(\pL[\pL ]*\pL)')[1])),
            'Rio de Janeiro'
        ) as mercado,
        regexp_replace(grupo, '^\d+\W*', '') as grupo,
        nullif(nome, '') as nome,
        unidade,
        cast(null as varchar) as tamanho,
        cast(null as varchar) as procedencia,
        tipo as classificacao,
        _title as datado,
        minimo, comum, maximo,
        cast(null as varchar) as situacao,
        case kind when 'note' then 'note' when 'category' then 'heading' end as skip,
        cast(null as varchar) as hold
    from placed
),

-- include: _ceasa_quote
