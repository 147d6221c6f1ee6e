-- One row per tender, from its latest purchase, workbook row and protocols.
--
-- Status, dates and prices come from the newest record that has them, and descriptions from the fullest kind.
with assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        first_value(notification_number order by preference) ignore nulls as notification_number,
        first_value(title order by preference) ignore nulls as title,
        first_value(source_url order by preference) ignore nulls as source_url,
        first_value(law order by preference) ignore nulls as law,
        first_value(procedure_name order by preference) ignore nulls as procedure_name,
        first_value(published_at order by preference) ignore nulls as published_at,
        first_value(source_status order by _observed_at desc, preference) ignore nulls as source_status,
        first_value(deadline_at order by _observed_at desc, preference) ignore nulls as deadline_at,
        first_value(auction_at order by _observed_at desc, preference) ignore nulls as auction_at,
        first_value(results_date order by _observed_at desc, preference) ignore nulls as results_date,
        first_value(initial_price order by _observed_at desc, preference) ignore nulls as initial_price,
        first_value(currency order by _observed_at desc, preference) ignore nulls as currency,
        first_value(final_price order by _observed_at desc, preference) ignore nulls as final_price,
        first_value(customer_name order by preference) ignore nulls as customer_name,
        first_value(customer_inn order by preference) ignore nulls as customer_inn,
        first_value(customer_kpp order by preference) ignore nulls as customer_kpp,
        first_value(organizer_name order by preference) ignore nulls as organizer_name,
        first_value(organizer_inn order by preference) ignore nulls as organizer_inn,
        first_value(delivery_place order by preference) ignore nulls as delivery_place,
        first_value(stated_region_code order by preference) ignore nulls as stated_region_code,
        first_value(okpd2_code order by preference) ignore nulls as okpd2_code,
        first_value(bid_security order by preference) ignore nulls as bid_security,
        first_value(contract_security order by preference) ignore nulls as contract_security,
        first_value(lots_json order by preference) ignore nulls as lots_json,
        first_value(objects_json order by preference) ignore nulls as objects_json,
        max(protocol_date) as protocol_date,
        '[' || string_agg(btrim(participants_json, '[]'), ',' order by protocol_date, participants_json) || ']'
            as participants_json
    from parts
    group by _state, external_id
)

-- include: _tender_columns
