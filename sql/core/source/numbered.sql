-- `finished` where a record may give several rows. `_row` then counts the rows of a write, which is always mapped whole.
select
    * exclude (_row),
    (_slot(_record) << 32) + count(*) over (
        partition by _slot(_record) order by _record, _content rows between unbounded preceding and current row
    ) as _row
from finished
