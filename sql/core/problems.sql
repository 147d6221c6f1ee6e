-- One row per rejected row, unreadable value and key conflict, in accepted and held batches.
select * from _remarks where kind <> 'skipped'
