select _record, "sku" as external_id, "name" as title from input
