-- One row per investment lead. Fields that have no column of their own are kept, in one spelling, as JSON.
select
    _record,
    "id" as external_id,
    "title" as title,
    "organization.name" as org_name,
    "organization.inn" as org_inn,
    "region" as region,
    "address" as address,
    parse_money("amount_rub") as amount_rub,
    json_without(_cells, 'id', 'title', 'organization.name', 'organization.inn', 'region', 'address', 'amount_rub')
        as other_fields_json,
    coalesce(
        case when regexp_like("region", '^\d\d?\b') then lpad(digits_after("region", ''), 2, '0') end,
        match_words("region", (select array_agg([words, region_code]) from regions)),
        match_words("address", (select array_agg([words, region_code]) from regions)),
        match_prefix("organization.inn", (select array_agg([inn_prefixes, region_code]) from regions))
    ) as region_code,
    match_words("title", (select array_agg([words, industry_code]) from industries)) as industry_code
from input
