-- One row per step of a pull: started, answer, failed, delivered or finished. An answer's body is files/<sha256>.
select
    external_id as source_system,
    position,
    logged_at,
    event,
    window_from,
    window_to,
    call,
    subject,
    request,
    status,
    sha256,
    error
from pull_log_records
