-- One row per tender, from its latest purchase, workbook row and protocols.
--
-- Status, dates and prices come from the newest record that has them, and descriptions from the fullest kind.
with ranked as (
    select *, preference - 10 * _position::bigint as age from parts
),

assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        arg_min(notification_number, preference) as notification_number,
        arg_min(title, preference) as title,
        arg_min(source_url, preference) as source_url,
        arg_min(law, preference) as law,
        arg_min(procedure_name, preference) as procedure_name,
        arg_min(published_at, preference) as published_at,
        arg_min(source_status, age) as source_status,
        arg_min(deadline_at, age) as deadline_at,
        arg_min(auction_at, age) as auction_at,
        arg_min(results_date, age) as results_date,
        arg_min(initial_price, age) as initial_price,
        arg_min(currency, age) as currency,
        arg_min(final_price, age) as final_price,
        arg_min(customer_name, preference) as customer_name,
        arg_min(customer_inn, preference) as customer_inn,
        arg_min(customer_kpp, preference) as customer_kpp,
        arg_min(organizer_name, preference) as organizer_name,
        arg_min(organizer_inn, preference) as organizer_inn,
        arg_min(delivery_place, preference) as delivery_place,
        arg_min(stated_region_code, preference) as stated_region_code,
        arg_min(okpd2_code, preference) as okpd2_code,
        arg_min(bid_security, preference) as bid_security,
        arg_min(contract_security, preference) as contract_security,
        arg_min(lots_json, preference) as lots_json,
        arg_min(objects_json, preference) as objects_json,
        max(protocol_date) as protocol_date,
        '[' || string_agg(btrim(participants_json, '[]'), ',' order by protocol_date, participants_json) || ']'
            as participants_json
    from ranked
    group by _state, external_id
)

-- include: _tender_columns
