-- One row per unit text, read as a packaging, a quantity or a range, and a canonical unit. Only the first measure is
-- read; the rest of the text is `detalhe_unidade`. `peso_kg` is set where the text gives one exact weight for the whole.
-- cached

with texts as (
    select distinct apresentacao_unidade_id as id, unidade_original, tamanho
    from ceasa_termos
    where unidade_original is not null
),

-- "Cx. Pap. c/ 18 a 20 kg / 4 band" is a first word, a qualifier, one or two figures, their word, and the rest.
pieces as (
    select
        *,
        regexp_match(
            translate(lower(concat_ws(' ', unidade_original, tamanho)), 'áàâãéêíóôõúç–—', 'aaaaeeiooouc--'),
            '(?s)^(\pL*)(\D*)(\d+(?:[.,]\d+)?|)(\s*[a/-]\s*\d+(?:[.,]\d+)?|)[\s-]*(\pL*)(.*)$'
        ) as piece
    from texts
),

words as (
    select
        id, unidade_original, tamanho,
        piece[1] as first_word,
        regexp_replace(piece[2], '^[\s.-]+|(\b(c ?/|com\b|de\b))?[\s.-]*$', '', 'g') as qualifier,
        nullif(piece[3], '') as low,
        regexp_match(piece[4], '(\d.*)')[1] as high,
        piece[5] as measure_word,
        piece[6] as rest,
        concat(piece[3], piece[4], ' ', piece[5], piece[6]) as from_figure
    from pieces
),

meanings as (
    select
        words.*,
        opening.embalagem,
        opening.palavra is not null as is_known,
        -- In "dz 2,4 kg" the price is for a dozen, and the weight describes it.
        case when opening.embalagem is null then opening.sigla end as counted,
        measure.sigla as measured,
        -- A point before three digits marks thousands, unless the figure is in kg or litres.
        try_cast(case when low ~ '^[1-9]\d*\.\d{3}$' and measure.sigla not in ('kg', 'l')
            then replace(low, '.', '') else replace(low, ',', '.') end as decimal(12, 3)) as low_figure,
        try_cast(case when high ~ '^[1-9]\d*\.\d{3}$' and measure.sigla not in ('kg', 'l')
            then replace(high, '.', '') else replace(high, ',', '.') end as decimal(12, 3)) as high_figure,
        -- After a count, only a weight behind a dash is the weight of the whole.
        regexp_match(rest, '^\s*-\s*(\d+(?:[.,]\d+)?)\s*kg$')[1] as total_kg
    from words
    left join ceasa_palavras as opening on opening.palavra = words.first_word
    left join ceasa_palavras as measure on measure.palavra = words.measure_word
),

judged as (
    select
        *,
        -- "1/2 kg" is no range, and the 2 of "M2" is no quantity.
        low_figure > 0 and coalesce(high_figure > low_figure and from_figure !~ '^[13] ?/ ?[24]\b', high is null)
            and (measured is not null or (embalagem is not null and measure_word = '' and rest = '')) as has_measure
    from meanings
),

readings as (
    select
        id, unidade_original, tamanho, embalagem,
        case when counted is not null then counted when has_measure then measured end as sigla,
        case when counted is not null then 1 when has_measure then low_figure end as quantidade_minima,
        case when counted is null and has_measure then high_figure end as quantidade_maxima,
        nullif(btrim(regexp_replace(concat_ws(
            ' ',
            case when not is_known then first_word end,
            qualifier,
            case when counted is null and has_measure then rest else from_figure end
        ), '\s+', ' ', 'g'), ' ./=-'), '') as detalhe_unidade,
        case
            when counted = 'kg' and low is null then 1
            when not has_measure or high is not null or counted in ('kg', 'g') then null
            -- "18 kg a 20 kg" and "18kg/20kg" are ranges too, but "250 g - 0,25 kg" says one weight twice.
            when rest ~ '^\s*(a|ate|ou)\s*\d' or low_figure < try_cast(replace(
                regexp_match(rest, '^\s*[/-]\s*(\d+(?:[.,]\d+)?)\s*' || measure_word || '$')[1], ',', '.'
            ) as decimal(12, 3)) then null
            when measured = 'kg' then low_figure
            when measured = 'g' then low_figure / 1000
            when embalagem is not null then nullif(try_cast(replace(total_kg, ',', '.') as decimal(12, 3)), 0)
        end as peso_kg
    from judged
)

select
    readings.id,
    unidades.id as unidade_id,
    unidade_original,
    case
        when embalagem is null and readings.sigla is null then lower(regexp_replace(unidade_original, '\s+', ' ', 'g'))
        else concat_ws(
            ' ',
            embalagem,
            regexp_replace(cast(cast(quantidade_minima as decimal(12, 3)) as varchar), '\.?0+$', ''),
            'a ' || regexp_replace(cast(quantidade_maxima as varchar), '\.?0+$', ''),
            readings.sigla,
            '(' || detalhe_unidade || ')'
        )
    end as unidade_normalizada,
    embalagem,
    cast(quantidade_minima as decimal(12, 3)) as quantidade_minima,
    quantidade_maxima,
    detalhe_unidade,
    cast(peso_kg as decimal(14, 5)) as peso_kg
from readings
left join unidades on unidades.sigla = readings.sigla
