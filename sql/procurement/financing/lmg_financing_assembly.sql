-- One row per funded object. A year's total is its stated one, else the sum of its budget levels.
with levels as (
    select
        _state,
        external_id,
        funding_year,
        budget_level,
        try_cast(sum(amount * unit_roubles) as decimal(18, 2)) as amount,
        max(_record) as _record,
        min(program) as program,
        min(object_name) as object_name,
        min(org_name) as org_name,
        min(address) as address,
        min(codes) as codes,
        min(cells_json) as cells_json
    from parts
    group by _state, external_id, funding_year, budget_level
),

marked as (
    select
        *,
        budget_level = 'total'
        or not bool_or(budget_level = 'total' and amount is not null) over (partition by _state, external_id, funding_year) as is_counted
    from levels
),

assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        min(program) as program,
        min(object_name) as object_name,
        min(org_name) as org_name,
        min(address) as address,
        min(codes) as codes,
        sum(case when is_counted then amount end)::decimal(18, 2) as amount_rub,
        min(case when amount <> 0 then funding_year end) as first_year,
        max(case when amount <> 0 then funding_year end) as last_year,
        '[' || string_agg(
            case when amount is not null then json_object(
                'year', funding_year, 'budget_level', budget_level, 'amount_rub', amount, 'is_counted', is_counted
            ) end,
            ',' order by funding_year, budget_level
        ) || ']' as funding_json,
        min(cells_json) as cells_json
    from marked
    group by _state, external_id
)

select
    *,
    match_words(
        concat_ws(' ', address, object_name, org_name, program),
        (select array_agg([words, region_code]) from regions)
    ) as region_code,
    match_words(concat_ws(' ', object_name, program), (select array_agg([words, industry_code]) from industries))
        as industry_code
from assembled
