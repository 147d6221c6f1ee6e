-- One row per attempt to send a lead on to the ERP, with the request and the response.
select
    _record,
    content_id("answer_id", "attempted_at") as external_id,
    "answer_id" as answer_id,
    "entity_id" as entity_id,
    parse_integer("attempt") as attempt,
    "url" as url,
    "request_json" as request_json,
    parse_integer("status") as status,
    "response_body" as response_body,
    "error" as error,
    parse_bool("delivered") as delivered,
    parse_bool("is_last") as is_last,
    parse_time("attempted_at") as attempted_at
from input
