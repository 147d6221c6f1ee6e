-- What is compared of each row of `projects_seen`. The marks rule out another town, region, stage, building or plot.
select
    canonical_key,
    title,
    address,
    regexp_match(concat_ws(' ', title, address), '\d\d:\d\d:\d{6,7}:\d+')[1] as cadastral_number,
    org_name,
    case when is_valid_inn(org_inn) then org_inn end as org_inn,
    event_date,
    concat_ws(';', designators(concat_ws('; ', title, address)), 'region=' || nullif(region_code, '00')) as _marks
from projects_seen
