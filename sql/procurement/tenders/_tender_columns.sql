-- What every tender derives from `assembled`. The region of the work comes before that of the buyer.
select
    * exclude (stated_region_code),
    parse_date(published_at, '', 'Europe/Moscow') as event_date,
    coalesce(customer_name, organizer_name) as org_name,
    case when coalesce(customer_name, customer_inn) is null then organizer_inn else customer_inn end as org_inn,
    case when currency is null or currency = 'RUB' then initial_price end as amount_rub,
    coalesce(
        match_words(delivery_place, (select array_agg([words, region_code]) from regions)),
        stated_region_code,
        match_prefix(coalesce(customer_inn, organizer_inn), (select array_agg([inn_prefixes, region_code]) from regions)),
        match_words(
            concat_ws(' ', customer_name, organizer_name, title),
            (select array_agg([words, region_code]) from regions)
        )
    ) as region_code,
    coalesce(
        -- A code for building works in general says less than a title that names the building.
        nullif(match_prefix(okpd2_code, (select array_agg([okpd2_prefixes, industry_code]) from industries)), 'construction'),
        match_words(title, (select array_agg([words, industry_code]) from industries)),
        match_prefix(okpd2_code, (select array_agg([okpd2_prefixes, industry_code]) from industries))
    ) as industry_code
from assembled
