-- CEASA-PR: one row per line of a bulletin. The market and the date are in each page's title. A category and a
-- product are headings, with the product's varieties below it.

with cells as (
    select
        _record, _title, _row_number,
        concat(_batch, '/', _file_name, '/', _part) as bulletin,
        "Produto" as label,
        "Tipo" as tipo,
        "Unidade Embalagem" as unidade,
        "Situação Mercado" as situacao,
        "Min" as minimo,
        "M_C Do Dia" as comum,
        "Max" as maximo,
        "Procedência" as procedencia,
        try_cast("pdf_left" as double) as indent,
        try_cast("pdf_size" as double) as font_size,
        "pdf_bold" = 'true' as is_bold,
        "pdf_color" = '000000' as is_black
    from input
),

kinds as (
    select
        *,
        case
            when concat_ws(' ', label, tipo, unidade, situacao, minimo, comum, maximo) ~ '\d,\d\d( |$)' then 'line'
            when label ~ ':' then 'note'
            when unidade is not null and (label is not null or situacao is not null) then
                case when length(concat(label, tipo, unidade)) > 90 then 'note' else 'line' end
            when label is null or label !~ '^\pL' or length(label) > 60 then 'note'
            when label ~* ('^((outras |demais )?frutas|hortali[cç]as|granjeiros|gr[aã]os|cereais|flores|plantas'
                || '|pescados|legumes|verduras|diversos|at[ií]picos|org[aâ]nicos|produtos)\b') then 'category'
            when font_size > lead(font_size) over page and lead(coalesce(unidade, comum)) over page is null
                and lead(font_size) over page > 0 and lead(label) over page !~ ':'
                and lead(coalesce(unidade, comum), 2) over page is not null then 'category'
            else 'product'
        end as kind
    from cells
    window page as (partition by bulletin order by _row_number)
),

styled as (
    select
        *,
        -- A product with no varieties is one line, printed like a heading; or flush, in the colour of its trend.
        kind = 'line' and label <> coalesce(tipo, '') and (is_bold or not is_black)
            and indent - last_value(case when kind in ('category', 'product') then indent end) ignore nulls over page
                < case when is_black then font_size else 1 end as looks_like_heading,
        lag(kind) over page = 'product' as is_first_variety
    from kinds
    window page as (partition by bulletin order by _row_number rows unbounded preceding)
),

marked as (
    select
        *,
        -- Where varieties are printed that way too, the type tells nothing.
        looks_like_heading and coalesce(avg(case when is_first_variety then cast(looks_like_heading as int) end)
            over (partition by bulletin), 0) < 0.5 as stands_alone
    from styled
),

placed as (
    select
        *,
        last_value(case when kind = 'category' then label end) ignore nulls over page as grupo,
        nullif(last_value(case
            -- GRANJEIROS (OVOS) is a category and a product at once.
            when kind = 'category' then coalesce(regexp_match(label, '\((\pL+)\)$')[1], '')
            when kind = 'product' or stands_alone then label
        end) ignore nulls over page, '') as heading
    from marked
    window page as (partition by bulletin order by _row_number rows unbounded preceding)
),

named as (
    select
        *,
        case
            when label is null or label = tipo then heading
            when heading is null or stands_alone then label
            -- Some years list other products under the last heading, with nothing to set them apart.
            when label ~* ('^(agri[aã]o|alcach[oô]fra|alecrim|alfavaca|alho|almeir[aã]o|aspargo|batata yak|broto'
                || '|cebol(inha|[aã]o)|cheiro|chic[oó]ria|coentro|end[ií]via|erva.doce|ervilha|escarola|espinafre'
                || '|fava$|gengibre|gob[oô]|gr[aã]o de bico|grap|hortel[aã]|inhame|jil[oó]|kinkan|louro|manjeri|manjero'
                || '|maxixe|milho|mostarda|moyashi|nabo|or[eé]gano|palmito|quiabo|rabanete|radite|r[uú]cula|s[aá]lvia'
                || '|sals(inha|[aã]o)|tomilho)') and not starts_with(lower(heading), lower(label)) then label
            -- A variety may repeat its product's name, or some words of it.
            when starts_with(lower(label), rtrim(lower(heading), 's')) then label
            when strpos(' ' || lower(heading) || ' ', ' ' || lower(label) || ' ') > 0 then heading
            when lower(split_part(label, ' ', 1)) = lower(split_part(heading, ' ', 1))
                then heading || substr(label, strpos(label, ' '))
            else heading || ' ' || label
        end as nome,
        initcap(lower(regexp_match(
            _title, '(?im)(?:Mercado|Unidade) (?:Atacadista|do Produtor)(?: de |: ?)(?:CEASA\b(?:/PR)?)?[\s–—-]*'
            || '(\pL[\pL .]*?)(?: +(?:C ?O ?T ?A ?Ç|Coleta|Data|P[aá]gina).*| *[^\pL .].*| *)$'
        )[1])) as mercado
    from placed
),

lines as (
    select
        _record,
        'CEASA-PR' as ceasa,
        'PR' as uf,
        mercado,
        regexp_replace(grupo, '\s*\(.*', '') as grupo,
        nome, unidade,
        cast(null as varchar) as tamanho,
        procedencia,
        tipo as classificacao,
        _title as datado,
        minimo, comum, maximo, situacao,
        case when kind = 'note' then 'note' when kind <> 'line' then 'heading' end as skip,
        case when mercado is null then 'the title names no market, so this may not be a CEASA-PR bulletin' end as hold
    from named
),

-- include: _ceasa_quote
