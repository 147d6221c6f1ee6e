-- One row per entity whose text cites the number of an EGRZ conclusion or of an official notice, to the entity that
-- bears that number.
with texts as (
    select canonical_key, current_title as text from entity_states
    union all
    select canonical_key, concat_ws(' ', typical_design_info, economy_efficiency_info, efficiency_order_number, tpr)
    from egrz_current
    union all
    select canonical_key, other_fields_json from investment_current
),

words as (
    select canonical_key, unnest(string_to_array(regexp_replace(text, '[^0-9-]+', ' ', 'g'), ' ')) as word
    from texts
    where regexp_like(text, '[0-9]{11}|[0-9]-[0-9]-[0-9]-')
),

cited as (
    select distinct canonical_key, btrim(word, '-') as number from words where length(word) >= 11
),

conclusions as (
    select canonical_key, expertise_number as number, count(*) over (partition by expertise_number) as holders
    from egrz_current
),

numbers as (
    select canonical_key, number from conclusions where holders <= 20
    union all
    select canonical_key, number from _official_notices
),

-- A tender that repeats its own number does not cite its copy in another source.
others as (
    select c.* from numbers n right anti join cited c on n.canonical_key = c.canonical_key and n.number = c.number
)

select
    c.canonical_key as from_key,
    n.canonical_key as to_key,
    'derived_from'::text as link_type,
    1::double as confidence,
    json_object('reason', c.canonical_key || ' cites the number ' || c.number || '.', 'rule', 'citation', 'value', c.number)
        as evidence_json
from others c
join numbers n on n.number = c.number
