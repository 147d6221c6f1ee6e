-- One row per entity: the names of the `score_rules` that apply to it, with spaces between them.
--
-- No rule looks at the clock, so a score changes only when the data or the rules do.
with document_rules as (
    select
        entity_id,
        concat_ws(
            ' ',
            max(case when fact_type = 'advance_payment' and value_text is distinct from 'none' then 'advance_paid' end),
            max(case when fact_type = 'advance_payment' and value_text = 'none' then 'no_advance' end),
            max(case when fact_type = 'contract_security' and unit = 'percent' and value_number >= 20 then 'high_security' end),
            max(case when fact_type in ('licence_required', 'sro_required') and value_text = 'required' then 'licence_required' end)
        ) as rules
    from entity_facts
    group by entity_id
),

states as (
    select
        *,
        case
            when entity_kind = 'tender'
                then match_words(source_status, (select array_agg([words, tender_status]) from tender_statuses))
        end as tender_status
    from entity_states
)

select
    states.id as entity_id,
    concat_ws(
        ' ',
        case
            when current_industry_code in ('education', 'healthcare', 'utilities', 'transport', 'culture_sport', 'construction')
                then 'target_industry'
        end,
        case
            when current_amount_rub >= 100000000 then 'large_amount'
            when current_amount_rub >= 10000000 then 'medium_amount'
            when current_amount_rub > 0 and current_amount_rub < 1000000 then 'small_amount'
        end,
        case
            when tender_status in ('evaluation', 'failed', 'completed', 'cancelled') then 'tender_closed'
            -- A deadline that is only a date runs to the end of that day.
            when current_deadline_at + interval '1 day' < last_discovered_at then 'tender_closed'
            when tender_status in ('planned', 'accepting_bids') then 'open_for_bids'
            when entity_kind = 'egrz_record' and starts_with(source_status, 'Отрицательное') then 'rejected_project'
            when entity_kind in ('egrz_record', 'investment_project', 'financing_item') then 'early_signal'
        end,
        case when is_valid_inn(current_org_inn) then 'known_buyer' end,
        case when not is_active then 'retired' end,
        document_rules.rules
    ) as rules
from states
left join document_rules on document_rules.entity_id = states.id
