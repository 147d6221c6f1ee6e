use super::kontur::kontur;
use super::server::{Response, Server};
use super::{KEY, lake, pull, with_credentials};
use crate::documents::docx;

#[test]
fn downloads_are_guarded_and_a_failed_one_ends_the_wait() {
    let untrusted = Server::start((), |_, _| Response::bytes("private"));
    let files = Server::start(untrusted.url.clone(), |untrusted, call| match call.path.as_str() {
        "/moved" => Response::redirect("terms"),
        "/terms" => Response::bytes(docx(&["Авансирование не предусмотрено."])),
        "/escapes" => Response::redirect(untrusted),
        "/loops" => Response::redirect("/loops"),
        "/large" => Response::bytes(vec![0; 20_000]),
        "/endless" => Response::Unsized(vec![0; 20_000]),
        "/slow" => Response::Silence,
        _ => Response::Whole(403, String::new(), Vec::new()),
    });
    let server = kontur(1);
    let names = ["moved", "terms", "escapes", "loops", "large", "endless", "slow", "refused"];
    let mut links = names.map(|name| format!("{}/{name}", files.url)).to_vec();
    links.extend([format!("{}/literal", untrusted.url), format!("http://localhost:{}/named", untrusted.port)]);
    links.push(format!("{}/keyed?key={KEY}", files.url));
    server.with(|kontur| kontur.links = links);
    let lake = lake("kontur", &server.url, "since = 2025-01-01\ndocuments = true");
    let allowed = format!("allow_private = ['127.0.0.1:{}']", files.port);
    lake.configure(&format!("[documents]\nmax_megabytes = 0.01\ntimeout_seconds = 3\n{allowed}"));
    pull(&lake, "kontur", 0).says("documents 2, failed downloads 8");

    let failures = lake.sql("select file_name, error from documents where state = 'failed' order by 1");
    let expected = [
        ("endless", "over 0.01 MB"),
        ("escapes", "private address"),
        ("large", "over 0.01 MB"),
        ("literal", "private address"),
        ("loops", "redirects more than"),
        ("named", "private address"),
        ("refused", "403"),
        ("slow", "took over 3 s"),
    ];
    for (failure, (name, error)) in failures.iter().zip(expected) {
        assert!(failure[0] == name && failure[1].contains(error), "{failure:?}");
    }
    assert!(untrusted.calls("").is_empty());
    assert!(files.calls("").iter().all(|call| !call.head.contains(KEY)));
    assert_eq!(lake.row("select count(sha256), count(distinct sha256) from documents"), "2|1");
    assert_eq!(lake.row("select count(*) from entity_snapshots where publication_state = 'pending'"), "0");
    assert_eq!(lake.row("select processing_status from entities"), "documents_failed");
}

#[test]
fn a_snapshot_is_pending_until_its_documents_are_in() {
    let files = Server::start(false, |is_up, _| match is_up {
        true => Response::bytes(docx(&["Гарантийный срок составляет 24 месяца."])),
        false => Response::Silence,
    });
    let server = kontur(1);
    server.with(|kontur| (kontur.price, kontur.links) = (250, vec![format!("{}/terms.docx", files.url)]));
    let lake = lake("kontur", &server.url, "since = 2025-01-01\ndocuments = true\nrefetch_days = 0");
    lake.configure("[documents]\nallow_private = ['127.0.0.1']");
    let mut child = with_credentials(&lake, &["pull", "kontur"]).spawn().unwrap();
    while files.calls("").is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();

    let states = "select publication_state from entity_snapshots order by version";
    let entity = "select current_amount_rub, processing_status from entities";
    assert_eq!(lake.rows(states), ["published", "pending"]);
    assert_eq!(lake.row(entity), "100.00|fetching_documents");

    files.with(|is_up| *is_up = true);
    pull(&lake, "kontur", 0).says("documents 1");
    assert_eq!(lake.rows(states), ["superseded", "published"]);
    assert!(lake.row(entity).starts_with("250.00|"));
    let fact = "select version, value_number, unit from extracted_facts join entity_snapshots s on s.id = snapshot_id";
    assert_eq!(lake.row(fact), "2|24.00|months");
    assert_eq!((server.calls("purchases").len(), files.calls("").len()), (2, 2), "a known link is not queued again");
}
