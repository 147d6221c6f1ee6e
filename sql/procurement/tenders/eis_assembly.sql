-- One row per tender, from its lots. Prices in several currencies have no sum.
with assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        external_id as notification_number,
        max(title) as title,
        'https://zakupki.gov.ru/epz/order/extendedsearch/results.html?searchString=' || external_id as source_url,
        max(law) as law,
        max(procedure_name) as procedure_name,
        arg_min(source_status, lot_number) as source_status,
        min(published_at) as published_at,
        max(deadline_at) as deadline_at,
        max(auction_at) as auction_at,
        case when coalesce(min(currency) = max(currency), true) then sum(lot_price)::decimal(18, 2) end as initial_price,
        case when min(currency) = max(currency) then max(currency) end as currency,
        arg_min(customer_name, lot_number) as customer_name,
        -- The export has no INN, but the 4th to 13th digits of a purchase's identification code are the customer's.
        max(case when length(purchase_code) = 36 then substr(purchase_code, 4, 10) end) as customer_inn,
        max(organizer_name) as organizer_name,
        null::text as organizer_inn,
        null::text as delivery_place,
        null::text as stated_region_code,
        arg_min(okpd2_code, lot_number) as okpd2_code,
        '[' || string_agg(
            json_object('lot', lot_number, 'title', coalesce(lot_title, title), 'price', lot_price, 'currency', currency),
            ',' order by lot_number
        ) || ']' as lots_json,
        '[' || string_agg(
            case when okpd2_code is not null then json_object('lot', lot_number, 'name', okpd2_name, 'okpd2_code', okpd2_code) end,
            ',' order by lot_number
        ) || ']' as objects_json
    from parts
    group by _state, external_id
)

-- include: _tender_columns
