-- One row per lead.
select
    _record,
    "id" as external_id,
    "title" as title,
    "company.name" as org_name,
    "company.inn" as org_inn,
    "region" as region_code,
    parse_money("amount") as amount_rub,
    parse_date("date") as event_date,
    "url" as source_url
from input
