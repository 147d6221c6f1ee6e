-- One row per tender, from its latest purchase, workbook row and protocols.
with ranked as (
    select *, preference - 10 * _position::bigint as age from parts
),

assembled as (
    select
        _state,
        external_id,
        max(_record) as _record,
        -- include: _tender_fields
        arg_min(source_status, age) as source_status,
        arg_min(final_price, age) as final_price,
        max(protocol_date) as protocol_date,
        '[' || string_agg(btrim(participants_json, '[]'), ',' order by protocol_date, participants_json) || ']'
            as participants_json
    from ranked
    group by _state, external_id
)

-- include: _tender_columns
