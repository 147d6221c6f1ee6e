-- One row per lead that the ERP is still owed, oldest first.
with attempts as (
    select answer_id, max(attempt) as attempts, bool_or(is_last) as is_settled
    from webhook_forwards_records
    group by answer_id
)

select answers.answer_id, source_system, entity_id, request_json, coalesce(attempts, 0) as attempts
from webhook_answers_records as answers
left join attempts on attempts.answer_id = answers.answer_id
where forward and is_settled is not true
order by answered_at, answers.answer_id
