-- The latest problems of source $1, each with the number of them all.
select
    problems.file_name,
    row_number,
    column_name,
    value,
    reason,
    count(*) over () as total
from problems
inner join source_batches as batches on batches.id = problems.batch_id
where problems.source_system = $1
order by batches.observed_at desc, row_number, column_name
limit 20
