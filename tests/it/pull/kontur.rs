use serde_json::{Value, json};

use super::server::{Call, Response, Server};
use super::{KEY, assert_nowhere, lake, pull, with_credentials};
use crate::harness::Run;

#[derive(Default)]
pub struct Kontur {
    /// Each tender's id and time of publication.
    pub tenders: Vec<(String, String)>,
    pub deadline: &'static str,
    pub price: u32,
    pub links: Vec<String>,
    details_left: u32,
    /// A range that holds both of these times has too many hits.
    crowded: Option<[&'static str; 2]>,
    /// The next second page repeats the start of the first.
    reorders: bool,
}

pub fn kontur(count: usize) -> Server<Kontur> {
    let tenders = (0..count).map(|n| (format!("IS{n}"), format!("2025-03-{:02}T09:00:00", n % 28 + 1))).collect();
    let deadline = "2099-01-01T00:00:00Z";
    Server::start(Kontur { tenders, deadline, price: 100, details_left: 30, ..Kontur::default() }, answer)
}

fn answer(kontur: &mut Kontur, call: &Call) -> Response {
    if !call.head.contains(&format!("x-kontur-apikey: {KEY}")) {
        return Response::json(401, json!({"refused": call.head}));
    }
    let path: Vec<_> = call.path.trim_start_matches("/external/v1/").split('/').collect();
    let body = match path[..] {
        ["limitGroups"] => json!([{"LimitGroup": "purchase", "AvailableRequests": kontur.details_left, "Key": KEY}]),
        ["search"] => search(kontur, &call.body),
        ["purchases", _] if kontur.details_left == 0 => return Response::json(429, Value::Null),
        ["purchases", id] => {
            kontur.details_left -= 1;
            let docs: Vec<_> =
                kontur.links.iter().map(|url| json!({"FileName": url.rsplit('/').next(), "Url": url})).collect();
            json!({"Id": id, "NotificationNumber": id[2..], "Title": "Ремонт кровли", "NotificationType": "Коммерческие",
                "InitialSum": {"Price": kontur.price, "Currency": "RUB"}, "ApplicationDeadline": kontur.deadline,
                "Organizer": {"FullName": "ООО Кровля", "Inn": "5001000019"}, "Docs": docs, "Lots": []})
        }
        ["results", "IS0"] => {
            json!({"Id": "IS0", "Protocols": [{"Participants": [{"IsWinner": true, "Name": "Бриз"}]}]})
        }
        _ => return Response::json(404, Value::Null),
    };
    Response::json(200, body)
}

fn search(kontur: &mut Kontur, body: &Value) -> Value {
    let range = body["DateTimeFrom"].as_str().unwrap()..=body["DateTimeTo"].as_str().unwrap();
    let hits: Vec<_> = kontur.tenders.iter().filter(|(_, published)| range.contains(&published.as_str())).collect();
    let crowded = kontur.crowded.is_some_and(|times| times.iter().all(|time| range.contains(time)));
    let (page, total) = (body["PageNumber"].as_u64().unwrap() as usize, if crowded { 10_001 } else { hits.len() });
    let skip = if page == 1 && std::mem::take(&mut kontur.reorders) { 0 } else { page * 50 };
    let hit = |(id, published): &&(String, String)| {
        json!({"Id": id, "NotificationNumber": id[2..], "OrderName": "Ремонт кровли", "MaxPrice": 100,
            "Currency": "RUB", "CreateDate": published, "ApplicationDeadline": kontur.deadline})
    };
    json!({"PageNumber": page, "TotalCount": total, "Items": hits.iter().skip(skip).take(50).map(hit).collect::<Vec<_>>()})
}

#[test]
fn a_crowded_window_is_split_and_shifted_pages_are_read_again() {
    let server = kontur(60);
    server.with(|kontur| {
        kontur.tenders.push(("IS99".into(), "2020-02-01T00:00:00".into()));
        (kontur.crowded, kontur.reorders) = (Some(["2020-02-01", "2025-03-01"]), true);
    });
    let lake = lake("kontur", &server.url, "since = 2020-01-01\ndetails = false\nsearch = { Text = ['кровля'] }");
    pull(&lake, "kontur", 0);
    assert_eq!(
        lake.row("select count(*), min(ingest_mode) from entities, source_batches b where b.source_system = 'kontur'"),
        "61|api"
    );
    let searches = server.calls("search");
    assert!(searches.iter().all(|call| call.body["Text"] == json!(["кровля"])));
    assert_eq!(searches.iter().filter(|call| call.body["PageNumber"] == 1).count(), 2);
    assert_nowhere(&lake, KEY);
}

#[test]
fn details_stay_within_the_quota_and_are_caught_up_on_later() {
    let server = kontur(3);
    server.with(|kontur| (kontur.details_left, kontur.deadline) = (2, "2025-04-01T00:00:00Z"));
    let lake = lake("kontur", &server.url, "since = 2025-01-01");
    pull(&lake, "kontur", 1).says("1 left for purchase: today's quota");
    assert_eq!((server.calls("purchases").len(), server.calls("results").len()), (2, 3));

    server.with(|kontur| kontur.details_left = 30);
    pull(&lake, "kontur", 0);
    assert_eq!((server.calls("purchases").len(), server.calls("results").len()), (3, 3));
    assert_eq!(lake.row("select count(*), count(current_org_inn) from entities"), "3|3");
    assert_eq!(lake.row("select count(*) from source_records where source_system = 'kontur'"), "7");
}

#[test]
fn a_refused_key_is_reported_once_and_never_stored() {
    let server = kontur(1);
    let lake = lake("kontur", &server.url, "");
    let run = Run::of(with_credentials(&lake, &["pull", "kontur"]).env("KONTUR_API_KEY", "wrong-key-5521"));
    assert_eq!(run.says("answered 401; check the credentials").status, 1);
    assert_eq!(server.calls("").len(), 1);
    assert_nowhere(&lake, "wrong-key-5521");
}

#[test]
fn the_key_does_not_follow_a_redirect() {
    let elsewhere = kontur(1);
    let server = Server::start(elsewhere.url.clone(), |to, call| Response::redirect(&format!("{to}{}", call.path)));
    pull(&lake("kontur", &server.url, ""), "kontur", 1).says("a redirect");
    assert!(elsewhere.calls("").is_empty());
}
