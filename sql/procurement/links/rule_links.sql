-- One row per link that an identifier makes, before verdicts.
select * from _same_notices
union all
select * from _same_counterparties
union all
select * from _citations
