-- One row per object and funding column of a summary that has its years across.
--
-- For another workbook, copy this file into the lake's sql/ and change `objects` alone.
with objects as (
    select
        _record,
        _file_name,
        _part,
        _row_number,
        _section as program,
        "Наименование объекта" as object_name,
        "Заказчик" as org_name,
        "Адрес" as address,
        -- Whatever else tells two objects of one name apart, such as budget codes.
        null::text as codes,
        -- Cells by their headers. Those with a year in the header are funding.
        _cells as cells,
        -- Where the unit is stated, if the header does not. It is thousands of roubles if neither does.
        _title as unit_note
    from input
)

-- include: _financing_columns
