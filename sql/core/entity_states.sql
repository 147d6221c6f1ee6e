-- `entities` without its two statuses, for the views that compute them.
select * exclude (processing_status, relevance_status) from entities
