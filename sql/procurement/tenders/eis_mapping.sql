-- One row per lot in the CSV export of zakupki.gov.ru.
select
    _record,
    'file_row' as _kind,
    coalesce("Номер лота", '1') as _part_key,
    nullif(ltrim("Реестровый номер закупки", '№ '), '') as external_id,
    coalesce(parse_integer("Номер лота"), 1) as lot_number,
    "Наименование лота" as lot_title,
    coalesce("Наименование закупки", "Предмет электронного аукциона (только для ПП РФ 615)") as title,
    "Закупки по" as law,
    "Способ определения поставщика (подрядчика, исполнителя), подрядной организации (размещения закупки)"
        as procedure_name,
    "Этап закупки" as source_status,
    parse_time("Дата размещения") as published_at,
    parse_time("Дата окончания подачи заявок") as deadline_at,
    parse_time("Дата проведения электронного аукциона") as auction_at,
    parse_time("Дата обновления") as updated_at,
    parse_money("Начальная (максимальная) цена контракта") as lot_price,
    coalesce(match_words("Валюта", (select array_agg([words, currency]) from currencies)), "Валюта") as currency,
    "Наименование Заказчика" as customer_name,
    "Организация, осуществляющая размещение" as organizer_name,
    text_before("Классификация по ОКПД2", ':') as okpd2_code,
    "Классификация по ОКПД2" as okpd2_list,
    btrim("Идентификационный код закупки", '''') as purchase_code
from input
