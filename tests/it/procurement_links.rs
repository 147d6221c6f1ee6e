//! The procurement pack's links: one project in several sources, and the near misses that must stay apart.

use serde_json::{Value, json};

use crate::harness::TestLake;

const INN: &str = "6900000011";

fn ingest(lake: &TestLake, source: &str, day: u8, body: &Value) {
    let file = lake.file(&format!("{source}_2026-03-{day:02}.json"), body.to_string());
    lake.run(&["ingest", source, &file]);
}

fn conclusion(key: &str, number: u8, name: &str, address: &str) -> Value {
    json!({
        "Key": key,
        "ExpertiseNumber": format!("69-1-1-3-9000{number:02}-2026"),
        "ExpertiseConclusionDate": "2026-01-20",
        "SubjectRfCode": 69,
        "ExpertiseObjectNameAndAddress": format!("{name}, Почтовый адрес: 'Тверская область, {address}'"),
        "DeveloperOrganizationInfo": format!("ГКУ «Стройзаказ» (ОГРН: 1156900000014, ИНН: {INN})"),
    })
}

fn hit(id: &str, number: &str, title: &str, place: &str, inn: &str) -> Value {
    json!({
        "Id": id,
        "NotificationNumber": number,
        "OrderName": title,
        "CreateDate": "2026-03-01T00:00:00",
        "DeliveryPlaces": [place],
        "Customers": [{"FullName": "ГКУ СТРОЙЗАКАЗ", "Inn": inn}],
    })
}

fn links(lake: &TestLake, link_type: &str) -> Vec<String> {
    lake.rows(&format!("select from_key, to_key from entity_links where link_type = '{link_type}' order by 1, 2"))
}

#[test]
fn a_later_tender_links_to_its_conclusion_and_near_misses_do_not() {
    let lake = TestLake::new(&["procurement"]);
    let conclusions = [
        conclusion("school", 1, "Средняя общеобразовательная школа № 7 на 550 мест", "г. Озёрск, ул. Камышовая, д. 12"),
        conclusion("estate", 2, "Жилой комплекс «Илистый берег». Второй этап", "г. Озёрск, ул. Донная"),
        conclusion("clinic", 3, "Фельдшерско-акушерский пункт", "д. Заводь, участок 69:10:0000021:345"),
        conclusion("gym", 4, "Физкультурно-оздоровительный комплекс «Волна»", "г. Бережок, ул. Речная, д. 3"),
    ];
    ingest(&lake, "egrz", 1, &json!({"value": conclusions}));
    assert!(links(&lake, "possible_same_project").is_empty());

    let tenders = [
        ("school", "Выполнение работ по строительству СОШ №7 на 550 мест в г. Озёрске", "г. Озёрск, Камышовая ул., 12"),
        ("school-again", "Строительный контроль: СОШ № 7 на 550 мест в г. Озёрске", "г. Озёрск, ул. Камышовая, 12"),
        ("other-town", "Средняя общеобразовательная школа № 7 на 550 мест", "г. Бережок, ул. Камышовая, д. 12"),
        ("other-number", "Средняя общеобразовательная школа № 9 на 550 мест", "г. Озёрск, ул. Камышовая"),
        ("estate", "Строительство ЖК «Илистый берег», II этап", "г. Озёрск, ул. Донная"),
        ("other-stage", "Жилой комплекс «Илистый берег». 3-й этап", "г. Озёрск, ул. Донная"),
        ("clinic", "Строительство ФАП на участке 69:10:0000021:345", "д. Заводь"),
        ("other-plot", "Фельдшерско-акушерский пункт", "д. Заводь, участок 69:10:0000021:977"),
        ("same-address", "Поставка канцелярских товаров", "г. Бережок, ул. Речная, д. 3"),
    ];
    let hits = tenders.map(|(id, title, place)| hit(id, id, title, &format!("Тверская обл., {place}"), INN));
    ingest(&lake, "kontur", 2, &json!({"Items": hits}));
    let expected = [
        "egrz:clinic|kontur:clinic",
        "egrz:estate|kontur:estate",
        "egrz:school|kontur:school",
        "egrz:school|kontur:school-again",
    ];
    assert_eq!(links(&lake, "possible_same_project"), expected);
    assert_eq!(lake.row("select count(*) from entities"), "13");
    lake.run(&["show", "egrz:estate"]).says("Agrees on stage: “2”.").says("Илистый");

    // Thirteen entities of one customer, and twelve links.
    assert_eq!(links(&lake, "same_counterparty").len(), 12);
}

#[test]
fn only_identifiers_confirm_cite_and_name_a_counterparty() {
    let lake = TestLake::new(&["procurement"]);
    let (official, zeros) = ("0136500001126000123", "0000000000000000000");
    let mut reused = conclusion("reused", 2, "Котельная", "г. Бережок");
    reused["PreviousExpretiseResults"] = "69-1-1-3-900001-2026".into();
    ingest(&lake, "egrz", 1, &json!({"value": [conclusion("first", 1, "Бассейн", "г. Озёрск"), reused]}));
    let hits = [
        hit("a", official, &format!("Закупка {official}"), "", "1234567890"),
        hit("b", "4001", "Работы по заключению №69-1-1-3-900002-2026.", "", "1234567890"),
        hit("c", zeros, "Бумага", "", "0000000000"),
        hit("d", "4002", "Мел", "", "0000000000"),
    ];
    ingest(&lake, "kontur", 2, &json!({"Items": hits}));
    let purchases = [(1, official, "Кровля"), (2, "4001", "Щебень"), (3, zeros, "Уголь")].map(
        |(id, number, title)| json!({"SeldonId": id, "reportId": 2, "notificationNumber": number, "subject": title}),
    );
    ingest(&lake, "seldon", 3, &json!({"result": {"purchases": purchases}}));

    let expected = [
        "confirmed_same_project|kontur:a|seldon:2:1",
        "derived_from|egrz:reused|egrz:first",
        "derived_from|kontur:b|egrz:reused",
        "same_counterparty|egrz:reused|egrz:first",
    ];
    assert_eq!(lake.rows("select link_type, from_key, to_key from entity_links order by 1, 2, 3"), expected);
    assert_eq!(lake.rows("select canonical_key from projects order by 1"), ["kontur:a", "seldon:2:1"]);
    lake.run(&["link", "reject", "seldon:2:1", "kontur:a"]);
    assert_eq!(lake.row("select count(*) from projects"), "0");
}
