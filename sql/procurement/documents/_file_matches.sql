-- One row per page and rule that matches it: the first match, with its place in the page's text.
-- cached
with rules as (
    select
        rule,
        fact_type,
        priority,
        value_text,
        '(?i)' || unless as unless,
        '(?i)(?:^|[^а-яё])(' || replace(
            replace(replace(replace(replace(replace(
                pattern, '{end}', word_end), '{gap}', gap), '{absent}', absent), '{size}', size), '{period}', period),
            ' ', '\s+'
        ) || ')' as pattern
    from fact_rules
    cross join fact_terms
),

matched as (
    select
        pages.page_id, pages.sha256, pages.position, pages.part, pages.page, pages.text,
        rules.rule, rules.fact_type, rules.priority, rules.value_text, rules.unless,
        regexp_match(pages.text, rules.pattern) as found
    from rules
    cross join _file_pages as pages
    where pages.state = 'parsed'
),

quoted as (
    select *, found[1] as quote, found[2] as number, lower(found[3]) as unit_text
    from matched
    where found is not null
)

select
    page_id,
    sha256,
    position,
    part,
    page,
    rule,
    fact_type,
    priority,
    case when value_text in ('provided', 'required') and number ~ '^0([.,]0+)?$' then 'none' else value_text end
        as value_text,
    case
        when number ~ '\..*[.,]' then try_cast(translate(number, ',.', '.') as decimal(18, 2))
        when number is not null then try_cast(replace(regexp_replace(number, '\s', '', 'g'), ',', '.') as decimal(18, 2))
        when value_text = 'none' then cast(0 as decimal(18, 2))
    end as value_number,
    case
        when unit_text ~ '^(%|процент)' then 'percent'
        when unit_text ~ '^(руб|₽)' then 'rub'
        when unit_text ~ 'месяц' then 'months'
        when unit_text ~ 'лет|год' then 'years'
        when unit_text ~ '^(рабоч|банковск)' then 'working_days'
        when unit_text ~ 'дн|день' then 'days'
        else arrow_cast(unit_text, 'Utf8')
    end as unit,
    strpos(text, quote) - 1 as start_offset,
    strpos(text, quote) - 1 + character_length(quote) as end_offset,
    quote
from quoted
-- A longer "sentence" is a table or a list, in which nearness means nothing.
where character_length(quote) <= 1000 and not coalesce(regexp_like(quote, unless), false)
