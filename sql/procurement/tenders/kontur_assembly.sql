-- One row per tender, from the latest record of each kind.
--
-- Dates and prices come from the newest record that has them. Descriptions come from the fullest kind, so that a
-- search hit that words them differently makes no version. Kontur publishes no status: it is the furthest stage
-- that any record shows.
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
        arg_min(eis_url, preference) as eis_url,
        arg_min(law, preference) as law,
        arg_min(procedure_name, preference) as procedure_name,
        arg_min(published_at, preference) as published_at,
        arg_min(deadline_at, age) as deadline_at,
        arg_min(auction_at, age) as auction_at,
        arg_min(results_date, age) as results_date,
        arg_min(initial_price, age) as initial_price,
        arg_min(currency, age) as currency,
        arg_min(protocol_date, preference) as protocol_date,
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
        arg_min(contract_security_percent, preference) as contract_security_percent,
        arg_min(advance_percent, preference) as advance_percent,
        arg_min(has_advance, preference) as has_advance,
        arg_min(lots_json, preference) as lots_json,
        arg_min(objects_json, preference) as objects_json,
        arg_min(participants_json, preference) as participants_json,
        arg_min(winner_name, preference) as winner_name,
        arg_min(winner_inn, preference) as winner_inn,
        arg_min(final_price, preference) as final_price,
        case
            when bool_or(stage = 'cancelled') then 'cancelled'
            when bool_or(stage = 'completed' or winner_name is not null or winner_inn is not null) then 'completed'
            when bool_or(stage = 'failed') then 'failed'
            when bool_or(stage = 'evaluation') then 'evaluation'
            when arg_min(stage is not distinct from 'planned', age) then 'planned'
            else 'accepting_bids'
        end as source_status
    from ranked
    group by _state, external_id
)

-- include: _tender_columns
