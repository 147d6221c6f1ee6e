-- `finished` for a mapping that may give a record several rows. `_record` and `_content` then still tell them apart.
select
    * exclude (_content),
    _content + cast(row_number() over (partition by _record, _content order by _record) as bigint) - 1 as _content
from finished
