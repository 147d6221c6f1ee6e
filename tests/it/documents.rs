//! `varve docs add`, and the views of documents, facts and evidence.

use std::io::{Cursor, Write};

use crate::harness::TestLake;

const KEY: &str = "investment:p1";

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A Word file with these pages.
pub fn docx(pages: &[&str]) -> Vec<u8> {
    let pages: Vec<_> = pages.iter().map(|text| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")).collect();
    zip(&[("word/document.xml", format!("<w:body>{}</w:body>", pages.join("<w:br w:type=\"page\"/>")).as_bytes())])
}

fn observe(lake: &TestLake, day: &str, amount: u32) {
    let lead = lake.file("lead.json", format!(r#"{{"id": "p1", "title": "Склад", "amount_rub": {amount}}}"#));
    lake.run(&["ingest", "investment", &lead, "--observed-at", day]);
}

fn lake() -> TestLake {
    let lake = TestLake::new(&["procurement"]);
    observe(&lake, "2025-01-01", 1);
    lake
}

#[test]
fn a_document_belongs_to_the_snapshot_of_its_time_and_carries_forward() {
    let lake = lake();
    let add = |text: &str, day: &str| {
        lake.run(&["docs", "add", KEY, &lake.file("terms.docx", docx(&[text])), "--observed-at", day])
    };
    add("Аванс 10%.", "2025-03-01");
    add("Аванс 10%.", "2025-03-02").says("already attached");
    add("Аванс 20%.", "2025-06-01");
    // These arrive late, and the first of them falls before the first document.
    for (day, amount) in [("2025-07-01", 4), ("2025-02-01", 2), ("2025-04-01", 3)] {
        observe(&lake, day, amount);
    }
    let held = "select version, value_number, facts.snapshot_id = s.id from entity_snapshots s
        join snapshot_documents held on held.snapshot_id = s.id
        join extracted_facts facts on facts.document_id = held.document_id order by 1, 2";
    assert_eq!(lake.rows(held), ["2|10.00|true", "3|10.00|false", "3|20.00|true", "4|20.00|false"]);
    assert_eq!(lake.row("select value_number from entity_facts"), "20.00");
}

#[test]
fn what_cannot_be_read_is_marked_and_stops_nothing() {
    let lake = lake();
    let archive = zip(&[("a/terms.docx", &docx(&["Титул", "Без аванса"])), ("scan.jpg", b"\xff\xd8\xff")]);
    let (archive, torn) = (lake.file("all.zip", archive), lake.file("torn.pdf", "%PDF-1.7\n1 0 obj"));
    lake.exits(1, &["docs", "add", "investment:it's", &archive]).says("no entity has the key");
    lake.exits(1, &["docs", "add", KEY, &archive, "absent.pdf"]).says("absent.pdf");
    assert_eq!(lake.row("select count(*) from documents"), "0");

    lake.run(&["docs", "add", KEY, &archive, &torn]).says("torn.pdf");
    assert_eq!(
        lake.rows("select part, format, page, state from document_artifacts order by format, page"),
        ["a/terms.docx|docx|1|parsed", "a/terms.docx|docx|2|parsed", "scan.jpg|image||scanned", "|pdf||unreadable"]
    );
    assert_eq!(lake.row("select part, page, quote from evidences"), "a/terms.docx|2|Без аванса");
}

#[test]
fn rules_find_facts_and_quote_them_exactly() {
    let cases: Vec<_> = include_str!("facts.txt").lines().filter_map(|line| line.split_once(" => ")).collect();
    let lake = lake();
    let pages: Vec<_> = cases.iter().map(|(text, _)| *text).collect();
    lake.run(&["docs", "add", KEY, &lake.file("terms.docx", docx(&pages))]);
    let found = lake.sql(
        "select e.page, concat_ws(' ', fact_type, value_text, value_number, unit),
            substr(text, start_offset + 1, end_offset - start_offset) = quote
        from evidences e join extracted_facts f on f.id = fact_id join document_artifacts a on a.id = artifact_id
        order by 1, 2",
    );
    assert!(found.iter().all(|row| row[2] == "true"));
    let wrong = cases.iter().zip(1..).filter_map(|((text, expected), page)| {
        let facts: Vec<_> = found.iter().filter(|row| row[0] == page.to_string()).map(|row| row[1].as_str()).collect();
        let facts = if facts.is_empty() { "nothing".into() } else { facts.join("; ") };
        (facts != *expected).then(|| format!("{text} => {facts}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_lake_can_have_rules_of_its_own() {
    let lake = lake();
    lake.run(&["docs", "add", KEY, &lake.file("terms.docx", docx(&["Штраф составляет 5 000 руб."]))]);
    lake.view(
        "fact_rules",
        "select 'fine' as rule, 'fine' as fact_type, 1 as priority, 'yes' as value_text,
            'штраф{gap}{size}' as pattern, 'пеня' as unless",
    );
    assert_eq!(lake.row("select fact_type, value_number, unit from entity_facts"), "fine|5000.00|rub");
}
