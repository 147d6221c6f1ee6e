-- One row per version that is not published yet. A pack that fetches documents overrides it.
-- empty
select '' as snapshot_id where false
