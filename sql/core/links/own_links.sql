-- One row per link that the lake's own rules make, before verdicts. Write sql/own_links.sql with these columns.
select * from _no_links
