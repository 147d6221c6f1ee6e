use serde_json::{Value, json};

use super::server::{Call, Response, Server};
use super::{lake, pull};

const COUNTS: &str = "select count(*), count(*) filter (where is_active) from entities";

#[derive(Default)]
struct Register {
    numbers: Vec<u32>,
    /// What the next requests get instead of their page, last first.
    faults: Vec<Response>,
    down_from: Option<usize>,
    /// The first record is withdrawn once the first page has been read.
    shrinks: bool,
}

fn register(count: u32) -> Server<Register> {
    Server::start(Register { numbers: (0..count).collect(), ..Register::default() }, answer)
}

fn answer(register: &mut Register, call: &Call) -> Response {
    let [skip, top] = ["$skip", "$top"].map(|option| call.query[option].parse::<usize>().unwrap());
    if let Some(fault) = register.faults.pop() {
        return fault;
    }
    if top > 100 || call.path != "/api/PublicRegistrationBook" {
        return Response::json(400, Value::Null);
    }
    if register.down_from.is_some_and(|from| skip >= from) {
        return Response::Reset;
    }
    if skip > 0 && std::mem::take(&mut register.shrinks) {
        register.numbers.remove(0);
    }
    let record = |n| {
        json!({"Key": format!("id-{n}"), "ExpertiseNumber": format!("50-1-1-3-{n:06}-2025"), "SubjectRfCode": 50,
            "ExpertiseObjectNameAndAddress": format!("Школа {n}, Почтовый адрес: 'г. Клин'"),
            "ExpertiseDate": "2025-03-01T00:00:00+03:00"})
    };
    let page: Vec<_> = register.numbers.iter().skip(skip).take(top).map(record).collect();
    Response::json(200, json!({"@odata.count": register.numbers.len(), "value": page}))
}

#[test]
fn pages_are_read_through_faults_and_every_response_is_kept() {
    let server = register(130);
    let busy = Response::Whole(429, "Retry-After: 0\r\n".into(), b"slow down".into());
    server.with(|register| register.faults = vec![Response::Reset, busy, Response::bytes("{\"value\": [{")]);
    let lake = lake("egrz", &server.url, "since = 2025-01-01\nfilter = \"SubjectRfCode eq 50\"");
    pull(&lake, "egrz", 0).says("requests 5, records 130");
    assert_eq!(lake.row(COUNTS), "130|130");
    let answers = lake.rows("select status from pull_events where sha256 is not null order by position");
    assert_eq!(answers, ["200", "429", "200", "200"]);
    let filter = |call: usize| server.calls("")[call].query["$filter"].clone();
    assert!(filter(0).starts_with("(SubjectRfCode eq 50) and ExpertiseDate ge 2025-01-01T00:00:00Z and"));

    lake.run(&["refresh"]);
    assert_eq!(server.calls("").len(), 5, "it is not due yet");
    server.with(|register| register.numbers = vec![0]);
    pull(&lake, "egrz", 0);
    assert!(!filter(5).contains("2025-01-01"), "the second run starts near the end of the first");
    assert_eq!(lake.row("select count(*), count(valid_to) from entity_snapshots"), "130|0");
}

#[test]
fn only_a_complete_pull_retires() {
    let server = register(130);
    let lake = lake("egrz", &server.url, "full_refresh = true");
    pull(&lake, "egrz", 0);

    server.with(|register| (register.numbers, register.down_from) = ((5..131).collect(), Some(100)));
    pull(&lake, "egrz", 1).says("incomplete");
    assert_eq!(lake.row(COUNTS), "130|130");

    server.with(|register| register.down_from = None);
    pull(&lake, "egrz", 0).says("requests 1,");
    assert_eq!(lake.row(COUNTS), "131|126");

    server.with(|register| register.shrinks = true);
    pull(&lake, "egrz", 1).says("gave 125 of 126");
    assert_eq!(lake.row(COUNTS), "131|126");
}

#[test]
fn a_killed_pull_goes_on_from_its_stored_answers() {
    let server = register(130);
    let first_page = server.with(|register| {
        let query = [("$skip", "0"), ("$top", "100")].map(|(name, value)| (name.into(), value.into())).into();
        answer(register, &Call { path: "/api/PublicRegistrationBook".into(), query, head: "".into(), body: json!(0) })
    });
    server.with(|register| register.faults = vec![Response::Silence, first_page]);
    let lake = lake("egrz", &server.url, "");
    let mut child = lake.command(&["pull", "egrz"]).spawn().unwrap();
    while server.calls("").len() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    pull(&lake, "egrz", 1).says("another pull of egrz is running");
    child.kill().unwrap();
    child.wait().unwrap();

    pull(&lake, "egrz", 0).says("requests 1, records 130");
    assert_eq!(lake.row(COUNTS), "130|130");
}
