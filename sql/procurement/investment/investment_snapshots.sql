-- One row per version of an investment lead, with the state of its duplicate check and of its exchange with the ERP.
select
    leads.*,
    states.* exclude (entity_id)
from investment_history as leads
left join webhook_states as states on states.entity_id = leads.entity_id
