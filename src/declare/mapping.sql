-- One row per record of the source $source.
--
-- Written by `varve source add`, and yours to edit: history follows, as it is derived from the raw records.
-- Names in double quotes are the source's own columns. A value that `parse_*` cannot read is listed in `problems`.
select
    _record,
$outputs
from input
