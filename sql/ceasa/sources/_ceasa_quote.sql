-- The end of every CEASA mapping: what makes a line a quote, and what identifies it.
--
-- It reads the step `lines`, all text: _record, ceasa, uf, mercado, grupo, nome, unidade, tamanho (a pack size that
-- is printed apart from the unit), procedencia, classificacao, datado (any text with the date in it), minimo, comum,
-- maximo, situacao, skip (why the line is no quote) and hold (why the bulletin is not understood).

tidied as (
    select
        _record, ceasa, uf, unidade, tamanho, skip, hold,
        regexp_replace(mercado, '\s+', ' ', 'g') as mercado,
        grupo,
        nome,
        regexp_replace(procedencia, '^[\s0,.–—-]+$', '') as procedencia,
        regexp_replace(classificacao, '^[\s–—-]+$', '') as classificacao,
        situacao,
        lower(regexp_match(
            datado,
            '(?i)(?:^|\D)(\d\d?[º°]? de \pL+ de \d{4}|\d\d?[-/._] ?\d\d?[-/._] ?\d{4}|\d{4}[-/._]\d\d[-/._]\d\d'
            || '|(?:19|20)\d\d[01]\d[0-3]\d|\d\d/\d\d/\d\d\b)'
        )[1]) as dia,
        case when skip is null and minimo !~* '^(r\$)?[\s–—-]*(sem cota.*|s/c)?$' then minimo end as minimo,
        case when skip is null and comum !~* '^(r\$)?[\s–—-]*(sem cota.*|s/c)?$' then comum end as comum,
        case when skip is null and maximo !~* '^(r\$)?[\s–—-]*(sem cota.*|s/c)?$' then maximo end as maximo
    from lines
),

parsed as (
    select
        _record, uf, skip, hold,
        ceasa as ceasa_nome,
        replace(fold_text(ceasa), ' ', '-') as ceasa,
        mercado as entreposto_nome,
        replace(fold_text(mercado), ' ', '-') as entreposto,
        coalesce(replace(fold_text(grupo), ' ', '-'), 'sem-categoria') as categoria,
        nome as nome_original,
        lower(regexp_replace(nome, '\s+', ' ', 'g')) as produto,
        unidade as unidade_original,
        tamanho,
        clean(regexp_replace(procedencia, '\s+', ' ', 'g')) as procedencia,
        clean(regexp_replace(classificacao, '\s+', ' ', 'g')) as classificacao,
        try_cast(
            case
                when dia like '% de %' then concat_ws(
                    '-',
                    right(dia, 4),
                    (strpos(' jan fev mar abr mai jun jul ago set out nov dez', ' ' || left(split_part(dia, ' ', 3), 3))
                        + 3) / 4,
                    regexp_replace(dia, '\D.*', '')
                )
                when dia ~ '^\d{4}' then regexp_replace(dia, '^(\d{4})\D?(\d\d)\D?(\d\d)$', '$1-$2-$3')
                when dia ~ '\d{4}$' then regexp_replace(dia, '^(\d+)\D+(\d+)\D+(\d+)$', '$3-$2-$1')
                else regexp_replace(dia, '^(\d+)/(\d+)/(\d+)$', '20$3-$2-$1')
            end as date
        ) as data_cotacao,
        parse_money(minimo) as preco_minimo,
        parse_money(comum) as preco_comum,
        parse_money(maximo) as preco_maximo,
        coalesce(minimo, comum, maximo) is not null as is_priced,
        case
            when situacao ~* '^(fir|firme|mfi)$' then 'firme'
            when situacao ~* '^(fra|frac[oa]|mfr)$' then 'fraco'
            when situacao ~* '^(est|est[aá]vel|me)$' then 'estavel'
            when situacao ~* '^(aus|ausente)$' then 'ausente'
            else situacao
        end as situacao_mercado
    from tidied
),

judged as (
    select
        *,
        case
            when skip is not null then null
            when least(preco_minimo, preco_comum, preco_maximo) < 0 then 'negative price'
            when is_priced and coalesce(preco_minimo, preco_comum, preco_maximo) is null then 'no readable price'
            when coalesce(greatest(preco_minimo, preco_comum, preco_maximo), 0) = 0 then 'no price'
            when data_cotacao is null then 'no date in the title, the column or the name of the file'
            when produto is null then 'no product'
            when entreposto is null then 'no market'
        end as fault
    from parsed
)

select
    _record,
    content_id(
        ceasa, entreposto, categoria, produto,
        lower(regexp_replace(concat(unidade_original, '|', tamanho), '\s+', '', 'g')),
        lower(procedencia), lower(classificacao), cast(data_cotacao as varchar)
    ) as external_id,
    ceasa, ceasa_nome, uf, entreposto, entreposto_nome, categoria, produto, nome_original, unidade_original, tamanho,
    procedencia, classificacao, data_cotacao,
    nullif(preco_minimo, 0) as preco_minimo,
    nullif(preco_comum, 0) as preco_comum,
    nullif(preco_maximo, 0) as preco_maximo,
    situacao_mercado,
    -- A product that is not on sale is ordinary: it is listed, but it is no sign of a bad file, and it retires a quote.
    nullif(fault, 'no price') as _reject,
    case when fault = 'no price' then fault else skip end as _skip,
    case when fault = 'no price' then concat('no price for ', nome_original, ' in ', entreposto_nome) end as _problem,
    hold as _hold
from judged
