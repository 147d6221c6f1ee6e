//! Tenders from Seldon and from zakupki.gov.ru.

use encoding_rs::WINDOWS_1251;
use serde_json::json;

use super::{example, example_text, ingest, lake, workbook};

#[test]
fn a_seldon_purchase_its_protocol_and_its_workbook_row_are_one_tender() {
    let lake = lake();
    let protocol = json!({"status": {"code": 200}, "result": {"protocols": [{
        "SeldonId": 10000001, "reportId": 1, "publishDate": "2025-04-02T12:00:00",
        "lotsList": [{"apps": {"organizations": [{"id": 7, "inn": "6900000100"}], "dataApps": [{"organizationId": 7, "admitted": true}]}}],
    }]}});
    let sheet = workbook(&json!([
        ["SeldonID", "Статус закупки", "№ извещения", "Наименование", "Начальная цена", "Конечная цена", "Моя заметка"],
        [10000001, "Завершена", "32500000001", "Реконструкция", "246 000 000,00", 240000000, "позвонить"],
        ["1E+07", "Завершена", "32500000003", "Номер испорчен таблицей", 1, 1, null],
    ]));
    ingest(&lake, "seldon", "purchases_2025-03-10.json", example_text("inbox/seldon/purchases_2025-03-10.json"));
    ingest(&lake, "seldon", "protocols_2025-04-03.json", protocol.to_string());
    let held = lake.exits(3, &["ingest", "seldon", &lake.file("export_2025-04-04.xlsx", sheet)]);
    held.says("rejected");
    lake.run(&["batch", "accept", &lake.row("select id from source_batches where state = 'held'")]);

    assert_eq!(
        lake.rows(
            "select external_id, tender_status, region_code, industry_code, lot_count, protocol_date, final_price,
                json_cells(participants_json, '0.organizations.0.inn')['c0']
            from tender_snapshots order by version"
        ),
        [
            "1:10000001|accepting_bids|54|utilities|1|||",
            "1:10000001|accepting_bids|54|utilities|1|2025-04-02||6900000100",
            "1:10000001|completed|54|utilities|1|2025-04-02|240000000.00|6900000100",
        ]
    );
}

#[test]
fn the_lots_of_an_eis_export_are_one_tender_whose_stage_is_material() {
    let lake = lake();
    let bytes = std::fs::read(example("inbox/eis/eis_2025-03-12.csv")).unwrap();
    let text = WINDOWS_1251.decode(&bytes).0;
    let touched = text.replace("11.03.2025;Подача", "13.03.2025;Подача");
    let one_lot: Vec<_> =
        text.lines().take(3).map(|line| line.replace("Подача заявок", "Закупка отменена") + "\n").collect();
    ingest(&lake, "eis", "eis_2025-03-12.csv", &bytes);
    ingest(&lake, "eis", "eis_2025-03-13.csv", WINDOWS_1251.encode(&touched).0);
    ingest(&lake, "eis", "eis_2025-03-14.csv", WINDOWS_1251.encode(&one_lot.concat()).0);
    assert_eq!(
        lake.rows(
            "select external_id, tender_status, lot_count, amount_rub, region_code, industry_code
            from tender_snapshots order by external_id, version"
        ),
        [
            "0100000000025000002|accepting_bids|1|158300000.00|04|transport",
            "0100000000025000002|cancelled|1|158300000.00|04|transport",
            "32500000002|accepting_bids|2|4850000.50||manufacturing",
            "32500000002|cancelled|1|3100000.00||manufacturing",
        ]
    );
}

#[test]
fn a_seldon_protocol_without_applications_keeps_the_purchase() {
    let lake = lake();
    let protocol = json!({"result": {"protocols": [{
        "SeldonId": 10000001, "reportId": 1, "publishDate": "2025-04-02T12:00:00", "lotsList": [{"apps": null}],
    }]}});
    ingest(&lake, "seldon", "purchases_2025-03-10.json", example_text("inbox/seldon/purchases_2025-03-10.json"));
    ingest(&lake, "seldon", "protocols_2025-04-03.json", protocol.to_string());
    assert_eq!(
        lake.row("select initial_price, protocol_date from tender_snapshots where valid_to is null"),
        "246000000.00|2025-04-02"
    );
}

#[test]
fn each_code_of_an_eis_lot_is_an_object() {
    let lake = lake();
    let bytes = std::fs::read(example("inbox/eis/eis_2025-03-12.csv")).unwrap();
    let text = WINDOWS_1251.decode(&bytes).0.replace("28.13.14: Насосы", "\"28.13.14: Насосы; прочие; 28.14: Краны\"");
    ingest(&lake, "eis", "eis_2025-03-12.csv", WINDOWS_1251.encode(&text).0);
    assert_eq!(
        lake.rows("select lot, okpd2_code, name from tender_objects where okpd2_code like '2%' order by 1, 2"),
        ["1|28.13.14|Насосы; прочие", "1|28.14|Краны", "2|22.21.21|Трубы"]
    );
}
