-- One row per tender, from the latest record of each kind.
--
-- Kontur publishes no status: it is the furthest stage that any record shows.
with ranked as (
    select *, preference - 10 * _position::bigint as age from parts
),

assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        -- include: _tender_fields
        arg_min(eis_url, preference) as eis_url,
        arg_min(protocol_date, preference) as protocol_date,
        arg_min(contract_security_percent, preference) as contract_security_percent,
        arg_min(advance_percent, preference) as advance_percent,
        arg_min(has_advance, preference) as has_advance,
        arg_min(participants_json, preference) as participants_json,
        arg_min(winner_name, preference) as winner_name,
        arg_min(winner_inn, preference) as winner_inn,
        arg_min(final_price, preference) as final_price,
        case
            when bool_or(stage = 'cancelled') then 'cancelled'
            when bool_or(stage = 'completed' or winner_name is not null or winner_inn is not null) then 'completed'
            when bool_or(stage = 'failed') then 'failed'
            when bool_or(stage = 'evaluation') then 'evaluation'
            -- Results that are still empty do not say that bidding has begun.
            when arg_min(case when _kind <> 'results_payload' then stage is not distinct from 'planned' end, age)
                then 'planned'
            else 'accepting_bids'
        end as source_status
    from ranked
    group by _state, external_id
)

-- include: _tender_columns
