-- One row per active tender of this source, with what the matcher compares.
with tenders as (
    select * from eis_current
),

-- include: _tenders_seen
-- include: _link_fields
