-- One row per page of a stored file.
select
    _record,
    content_id("sha256", "extractor", "position") as external_id,
    "sha256" as sha256,
    parse_integer("extractor") as extractor,
    parse_integer("position") as position,
    "part" as part,
    "format" as format,
    parse_integer("page") as page,
    "state" as state,
    "reason" as reason,
    "text" as text
from input
