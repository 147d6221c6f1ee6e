-- One row per link that a pack's rules make, before verdicts. A pack overrides it.
select * from _no_links
