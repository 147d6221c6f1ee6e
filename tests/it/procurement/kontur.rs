//! One tender from Kontur's four inputs.

use serde_json::{Value, json};

use super::{example_text, ingest, lake, workbook};

const TITLE: &str = "Ремонт кровли котельной";

fn search(deadline: &str) -> String {
    json!({"PageNumber": 0, "TotalCount": 1, "Items": [{
        "Id": "IS700", "NotificationNumber": "4390", "OrderName": TITLE, "TypeOfTrading": 8, "MaxPrice": 1500000.5,
        "Currency": "RUB", "ApplicationDeadline": deadline, "CreateDate": "2025-03-03T00:00:00", "IsCancelled": false,
        "Customers": [{"FullName": "ООО \"ПОЙМА\"", "Inn": "0400000050"}],
    }]})
    .to_string()
}

fn detail() -> Value {
    let customer = |inn: &str, quantity: u32| {
        json!({
            "Organization": {"Name": "ООО \"Пойма\"", "Inn": inn},
            "Objects": [{"Name": "Кровля", "Okpd2s": [{"Code": "43.91.19"}], "Quantity": quantity, "ItemPrice": 100, "PositionPrice": 500}],
            "CustomerRequirements": {"DeliveryPlaces": ["г. Тверь, ул. Московская, 1"], "AdvancePayment": 30},
        })
    };
    json!({
        "Id": "IS700", "NotificationNumber": "4390", "Title": TITLE, "NotificationType": "Коммерческие",
        "InitialSum": {"Price": 1500000.5, "Currency": "RUB"}, "PublicationDateTimeUTC": "2025-03-02T22:30:00Z",
        "ApplicationDeadline": "2025-03-20T06:00:00.000Z", "CommissionDeadline": "2025-03-21T21:00:00Z",
        "Organizer": {"FullName": "АО \"ОРГАНИЗАТОР\"", "Inn": "7700000070"},
        "Lots": [{"Title": "Кровля", "Price": {"Amount": 500}, "Customers": [customer("0400000050", 2), customer("1", 3)]}, {"Title": "Водосток"}],
    })
}

fn export(number: Value) -> Vec<u8> {
    workbook(&json!([
        ["Закупка", null, null, null, null, null, null, "Заказчик"],
        ["Номер", "Название", "НМЦ", "Обеспечение контракта", "Аванс", "Окончание приема заявок", "Этап отбора", "Регион", "Название", "ИНН"],
        [number, TITLE, 1500000.5, "10.00 %", "Есть. См. документацию", {"date": "2025-03-20 09:00:00"}, "Подача заявок", "04 Республика Алтай", "ООО «Пойма»", "0400000050"],
    ]))
}

#[test]
fn a_commercial_tender_is_one_entity_through_all_four_inputs() {
    let lake = lake();
    let link = "https://kontur.example/api/redirect?url=https://kontur.example/IS700&token=secret";
    let results = json!({"Id": "IS700", "Protocols": [], "Contracts": [{"FinalPrice": 1400000, "Supplier": [{"Name": "ООО \"Скат\"", "Inn": "6900000100"}]}]});
    ingest(&lake, "kontur", "export_2025-03-03.xlsx", export(json!([link, "4390"])));
    ingest(&lake, "kontur", "search_2025-03-04.json", search("2025-03-20T06:00:00Z"));
    ingest(&lake, "kontur", "detail_2025-03-05.json", detail().to_string());
    ingest(&lake, "kontur", "results_2025-03-25.json", results.to_string());

    assert_eq!(
        lake.row(
            "select canonical_key, current_org_name, current_org_inn, current_region_code, current_industry_code,
                current_amount_rub, current_event_date, source_status, current_source_url from entities"
        ),
        "kontur:IS700|ООО \"Пойма\"|0400000050|69|utilities|1500000.50|2025-03-03|completed|https://kontur.example/IS700"
    );
    assert_eq!(
        lake.row(
            "select notification_number, organizer_inn, results_date, contract_security_percent, advance_percent,
                lot_count, winner_inn, final_price from tender_snapshots where valid_to is null"
        ),
        "4390|7700000070|2025-03-22|10.00|30.00|2|6900000100|1400000.00"
    );
    assert_eq!(
        lake.rows("select record_kind from source_records order by received_at, record_kind"),
        ["file_row", "search_hit", "detail_payload", "results_payload"]
    );
}

#[test]
fn a_later_hit_keeps_the_detail_and_makes_a_version_only_for_news() {
    let lake = lake();
    ingest(&lake, "kontur", "detail_2025-03-05.json", detail().to_string());
    ingest(&lake, "kontur", "search_2025-03-06.json", search("2025-03-20T06:00:00Z"));
    ingest(&lake, "kontur", "detail_2025-03-07.json", format!("{:#}", detail()).replace(": 100,", ": 100.00,"));
    ingest(&lake, "kontur", "search_2025-03-08.json", search("2025-03-27T06:00:00Z"));
    assert_eq!(
        lake.rows("select version, lot_count, to_char(deadline_at, '%d %H') from tender_snapshots order by 1"),
        ["1|2|20 06", "2|2|27 06"]
    );
}

#[test]
fn a_joint_purchase_is_not_counted_once_per_customer() {
    let lake = lake();
    ingest(&lake, "kontur", "detail_2025-03-05.json", detail().to_string());
    assert_eq!(lake.rows("select lot, customer, price from tender_objects order by 2"), ["1|1|200.00", "1|2|300.00"]);
    assert_eq!(lake.rows("select lot, title, price from tender_lots order by 1"), ["1|Кровля|500.00", "2|Водосток|"]);
}

#[test]
fn a_row_without_a_hyperlink_is_keyed_by_its_number() {
    let lake = lake();
    ingest(&lake, "kontur", "export_2025-03-03.xlsx", export(json!("0100000000025000009")));
    assert_eq!(lake.row("select canonical_key, current_region_code from entities"), "kontur:0100000000025000009|04");
}

#[test]
fn masked_values_and_foreign_amounts_are_null_and_no_problem() {
    let lake = lake();
    let masked = json!({"Id": "A", "Title": "Ремонт ░░░░", "InitialSum": {"Price": "#####"}, "ApplicationDeadline": "#####",
        "Organizer": {"Inn": "9102░░░░░░"}, "Lots": [{"Title": "░░░"}]});
    let foreign =
        json!({"Id": "B", "Title": "Насос", "InitialSum": {"Price": 9, "Currency": "USD"}, "CancelReason": "ошибка"});
    ingest(&lake, "kontur", "details_2025-03-05.jsonl", format!("{masked}\n{foreign}\n"));
    assert_eq!(
        lake.rows("select title, org_inn, initial_price, amount_rub, tender_status, lots_json from tender_snapshots order by external_id"),
        ["||||accepting_bids|[{\"lot\":1}]", "Насос||9.00||cancelled|"]
    );
    assert_eq!(lake.rows("select * from problems"), [""; 0]);
}

/// Scenario 1: a tender that only a procurement source knows.
#[test]
fn a_tender_gets_a_snapshot_then_documents_facts_and_a_score() {
    let lake = lake();
    ingest(&lake, "kontur", "detail_2025-03-07.json", example_text("inbox/kontur/detail_2025-03-07.json"));
    let state = "select entity_kind, lead_channel, processing_status, relevance_status from entities";
    assert_eq!(lake.row(state), "tender|kontur|no_documents|relevant");

    let terms = workbook(&json!([["Заказчик выплачивает аванс в размере 30% от цены контракта."]]));
    lake.run(&["docs", "add", "kontur:0100000000025000001", &lake.file("terms.xlsx", terms)]);
    assert_eq!(lake.row(state), "tender|kontur|documents_parsed|relevant");
    assert_eq!(
        lake.row(
            "select s.version, s.publication_state, f.fact_type from entity_snapshots s
            join tender_snapshots t on t.snapshot_id = s.id
            join documents d on d.snapshot_id = s.id
            join extracted_facts f on f.document_id = d.id"
        ),
        "1|published|advance_payment"
    );
    assert_eq!(
        lake.rows("select rule, points from score_breakdowns order by points desc"),
        ["target_industry|30", "large_amount|25", "open_for_bids|15", "advance_paid|10", "known_buyer|5"]
    );
}

#[test]
fn empty_results_and_an_empty_supplier_say_nothing() {
    let lake = lake();
    let planned = json!({"Id": "A", "Title": TITLE, "PlannedPublishDate": "2025-06-01T00:00:00Z"});
    let empty = json!({"Id": "A", "Protocols": [], "Contracts": []});
    let won = json!({"Id": "B", "Protocols": [{"Participants": [{"Name": "Скат", "IsWinner": true}]}],
        "ContractProjects": [{"Supplier": {}}]});
    ingest(&lake, "kontur", "detail_2025-03-05.json", planned.to_string());
    ingest(&lake, "kontur", "results_2025-03-06.jsonl", format!("{empty}\n{won}\n"));
    assert_eq!(
        lake.rows("select tender_status, winner_name from tender_snapshots order by external_id"),
        ["planned|", "completed|Скат"]
    );
}

#[test]
fn a_workbook_may_give_the_advance_in_roubles_and_a_region_by_its_tax_code() {
    let lake = lake();
    let sheet = workbook(&json!([
        ["Номер", "Название", "НМЦ", "Аванс", "Окончание приема заявок", "Этап отбора", "Регион", "Название", "ИНН"],
        ["K1", "Мост", 900000, 150000, null, "Подача заявок", "95 Херсонская область", "Пойма", null],
        ["K2", "Баня", 900000, "Нет", null, "Подача заявок", "77 Москва", "Пойма", null],
    ]));
    ingest(&lake, "kontur", "export_2025-03-03.xlsx", sheet);
    assert_eq!(lake.rows("select has_advance, region_code from tender_snapshots order by 2"), ["false|77", "true|84"]);
}
