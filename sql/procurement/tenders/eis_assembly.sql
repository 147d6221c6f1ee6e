-- One row per tender, from its lots. Prices in several currencies have no sum.
with listed as (
    -- A lot's cell is `code: name; code: name`, and a name can hold a semicolon of its own.
    select
        _state, external_id, lot_number,
        unnest(string_to_array(regexp_replace(okpd2_list, ';\s*(\d[\d.]*:)', chr(31) || '$1', 'g'), chr(31))) as item
    from parts
),

objects as (
    select
        _state as objects_state,
        external_id as objects_id,
        '[' || string_agg(
            json_object('lot', lot_number, 'name', text_after(item, ':'), 'okpd2_code', text_before(item, ':')),
            ',' order by lot_number, item
        ) || ']' as objects_json
    from listed
    group by _state, external_id
),

tenders as (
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
        ) || ']' as lots_json
    from parts
    group by _state, external_id
),

assembled as (
    select tenders.*, objects_json
    from tenders
    left join objects on objects_state = tenders._state and objects_id = tenders.external_id
)

-- include: _tender_columns
