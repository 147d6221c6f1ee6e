-- Prohort: one row per price. The HTML and JSON layouts are matrices, with a product on each row and a market and a
-- date in each column's name; the text layout has a price on each row.

with matrix as (
    select _record, _cells as cells, coalesce("ProdutoUnid", '') as label, unnest(json_object_keys(_cells)) as heading
    from input
    where coalesce("dsc_produto", "preco_diario") is null
),

crossings as (
    select
        _record, label, heading,
        clean(json_as_text(cells, heading)) as preco,
        count(clean(json_as_text(cells, heading))) over (partition by _record) as row_prices
    from matrix
    where heading !~* '^produto'
),

prices as (
    select
        _record,
        regexp_replace(heading, '[\s(]*\d\d?/.*', '', 's') as mercado,
        regexp_replace(label, '\s*\([^()]*\)$', '') as nome,
        regexp_match(label, '\(([^()]*)\)$')[1] as unidade,
        regexp_replace(heading, '\s+', ' ', 'g') as datado,
        preco
    from crossings
    -- A blank crossing is a part of the grid, not a line of the bulletin. A product with no price at all is listed.
    where preco is not null or row_prices = 0
    union all
    select
        _record,
        coalesce("dsc_ceasa", "municipio_ceasa"),
        "dsc_produto",
        "sig_unidade_medida",
        "data_preco",
        "preco_diario"
    from input
    where coalesce("dsc_produto", "preco_diario") is not null
),

lines as (
    select
        _record,
        'Prohort' as ceasa,
        cast(null as varchar) as uf,
        mercado,
        cast(null as varchar) as grupo,
        nullif(nome, '') as nome,
        unidade,
        cast(null as varchar) as tamanho,
        cast(null as varchar) as procedencia,
        cast(null as varchar) as classificacao,
        datado,
        cast(null as varchar) as minimo,
        -- Only the HTML has a decimal comma.
        case when preco like '%,%' then translate(preco, ',.', '.') else preco end as comum,
        cast(null as varchar) as maximo,
        cast(null as varchar) as situacao,
        cast(null as varchar) as skip,
        cast(null as varchar) as hold
    from prices
),

-- include: _ceasa_quote
