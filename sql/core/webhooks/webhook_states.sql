-- One row per entity that came by webhook: its latest answer, and how far that lead got on its way to the ERP.
with answers as (
    select *, row_number() over (partition by entity_id order by answered_at desc, answer_id) as recency
    from webhook_answers_records
),

attempts as (
    select *, row_number() over (partition by answer_id order by attempted_at desc, attempt desc) as recency
    from webhook_forwards_records
)

select
    answers.entity_id,
    answers.duplicate,
    answers.duplicate_of,
    answers.answered_at,
    case
        when attempts.delivered then 'delivered'
        when attempts.is_last then 'failed'
        when answers.forward then 'pending'
    end as erp_state,
    attempts.attempt as erp_attempts,
    attempts.status as erp_status,
    answers.request_json as erp_request_json,
    coalesce(attempts.response_body, attempts.error) as erp_response,
    attempts.attempted_at as erp_attempted_at
from answers
left join attempts on attempts.answer_id = answers.answer_id and attempts.recency = 1
where answers.recency = 1
