-- One row per stored payload of any source.
-- deferred: payload bigint, payload_json
select _record as payload, _cells as payload_json from _every_payloads
