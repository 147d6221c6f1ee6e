use serde_json::{Value, json};

use super::server::{Call, Response, Server};
use super::{PASSWORD, assert_nowhere, lake, pull};
use crate::documents::docx;

#[derive(Default)]
struct Seldon {
    url: String,
    logins: u32,
    /// The purchases that no order has handed out yet.
    undelivered: Vec<u32>,
    tasks: Vec<Vec<u32>>,
    /// The states that the next polls see, last first; then, ready.
    states: Vec<u32>,
    second_page_is_down: bool,
    token_expires: bool,
    loses_order: bool,
}

fn seldon(count: u32) -> Server<Seldon> {
    let server = Server::start(Seldon { undelivered: (1..=count).collect(), ..Seldon::default() }, answer);
    server.with(|seldon| seldon.url = server.url.clone());
    server
}

fn answer(seldon: &mut Seldon, call: &Call) -> Response {
    let token = format!("token-77c1-{}", seldon.logins);
    let refusal = |http, code, descr: &str| Response::json(http, json!({"status": {"code": code, "descr": descr}}));
    let task = call.body["taskId"].as_u64().unwrap_or_default() as usize;
    let result = match call.path.as_str() {
        "/User/Login" if call.body["password"] == PASSWORD => {
            seldon.logins += 1;
            json!({"token": format!("token-77c1-{}", seldon.logins)})
        }
        "/terms.docx" => return Response::bytes(docx(&["Аванс составляет 30% цены."])),
        _ if call.query.get("token") != Some(&token) => return refusal(200, 401, "Неверный токен"),
        "/User/Filters" => json!({"filters": [{"filterId": 7, "reportId": 2}, {"filterId": 8, "reportId": 2}]}),
        "/Purchases/New" if seldon.loses_order => return Response::Reset,
        "/Purchases/New" => {
            let fails = seldon.states.first() == Some(&4);
            seldon.tasks.push(if fails { Vec::new() } else { std::mem::take(&mut seldon.undelivered) });
            json!({"taskId": seldon.tasks.len() - 1})
        }
        "/Purchases/Status" => {
            json!({"searchStatus": {"code": seldon.states.pop().unwrap_or(3)}, "quantity": seldon.tasks[task].len()})
        }
        "/Purchases/Result" if std::mem::take(&mut seldon.token_expires) => {
            return refusal(200, 401, &format!("Токен {token} истёк"));
        }
        "/Purchases/Result" => {
            let page = call.body["pageIndex"].as_u64().unwrap() as usize;
            match seldon.tasks[task].chunks(100).nth(page - 1) {
                None => return refusal(404, 404, "Нет данных по странице"),
                Some(_) if page == 2 && seldon.second_page_is_down => return refusal(200, 500, "Ошибка"),
                Some(ids) => json!({"purchases": ids.iter().map(purchase).collect::<Vec<_>>()}),
            }
        }
        "/Protocols/New" => json!({"taskId": 900}),
        "/Protocols/Status" => json!({"searchStatus": {"code": 3}, "quantity": 1}),
        "/Protocols/Result" => json!({"protocols": [{"SeldonId": 1, "reportId": 2, "lotsList": [{"apps": {
            "organizations": [{"id": 5, "name": "ООО Бриз", "inn": "5001000019"}],
            "dataApps": [{"organizationId": 5, "admitted": true}]}}]}]}),
        "/PurchasesDocuments/Get" if call.body == json!({"reportId": 2, "seldonId": 1}) => {
            let (copy, source) = (format!("{}/copy?token={token}", seldon.url), format!("{}/terms.docx", seldon.url));
            json!({"purchasesdocuments": [{"documents": [
                {"name": "draft", "Version": 0, "urlSource": format!("{}/draft", seldon.url)},
                {"name": "terms", "Version": 1, "urlSeldon": copy, "urlSource": source}]}]})
        }
        _ => return refusal(200, 404, "Нет данных"),
    };
    Response::json(200, json!({"status": {"code": 200, "descr": "OK"}, "result": result}))
}

fn purchase(id: &u32) -> Value {
    json!({"SeldonId": id, "reportId": 2, "notificationNumber": format!("{id:019}"), "subject": "Поставка щебня",
        "purchasePrice": 5000, "currency": {"code": "RUB"}, "endDate": "2025-06-05T08:00:00", "lotsList": []})
}

#[test]
fn a_task_is_ordered_once_and_read_across_failures() {
    let server = seldon(120);
    server.with(|seldon| (seldon.states, seldon.token_expires, seldon.second_page_is_down) = (vec![2, 1], true, true));
    let lake = lake("seldon", &server.url, "filters = [7]\npoll_seconds = 0");
    pull(&lake, "seldon", 1).says("answered 500");
    assert_eq!(lake.row("select count(*) from entities"), "100");

    server.with(|seldon| seldon.second_page_is_down = false);
    pull(&lake, "seldon", 0).says("records 20");
    assert_eq!(lake.row("select count(*) from entities"), "120");
    assert_eq!((server.calls("New").len(), server.calls("Status").len()), (1, 3));
    assert_nowhere(&lake, "token-77c1");
    assert_nowhere(&lake, PASSWORD);
}

#[test]
fn an_order_is_not_repeated_blindly_and_a_failed_task_is_replaced() {
    let server = seldon(2);
    server.with(|seldon| (seldon.loses_order, seldon.states) = (true, vec![4]));
    let lake = lake("seldon", &server.url, "filters = [7]\nwindow_days = 4");
    pull(&lake, "seldon", 1);
    assert_eq!(server.calls("New").len(), 1);

    server.with(|seldon| seldon.loses_order = false);
    pull(&lake, "seldon", 1).says("task 0 failed");
    pull(&lake, "seldon", 0).says("records 2");
    let orders = server.calls("New");
    assert_eq!((orders.len(), &orders[2].body["dateTo"]), (4, &orders[3].body["dateFrom"]));
}

#[test]
fn protocols_and_documents_join_their_purchase() {
    let server = seldon(2);
    let lake = lake("seldon", &server.url, "filters = [7]\nprotocol_filters = [8]\ndocuments = true");
    lake.configure(&format!("[documents]\nallow_private = ['127.0.0.1:{}']", server.port));
    pull(&lake, "seldon", 0).says("records 3, documents 1");
    let facts = "select canonical_key, value_number from entities left join entity_facts on entity_id = id order by 1";
    assert_eq!(lake.rows(facts), ["seldon:2:1|30.00", "seldon:2:2|"]);
    assert!(server.calls("copy").is_empty() && server.calls("draft").is_empty());
}

#[test]
fn an_unknown_filter_is_named_before_anything_is_billed() {
    let server = seldon(1);
    pull(&lake("seldon", &server.url, "filters = [7, 9]"), "seldon", 1).says("no filter 9; it has [7, 8]");
    assert!(server.calls("New").is_empty());
}
