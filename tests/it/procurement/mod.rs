//! The procurement pack: its sources, and the scenarios that it was designed for.

mod egrz;
mod enrichment;
mod financing;
mod kontur;
mod tenders;

use std::path::{Path, PathBuf};

use rust_xlsxwriter::{ExcelDateTime, Format, Url, Workbook};
use serde_json::Value;

use crate::harness::TestLake;

fn lake() -> TestLake {
    TestLake::new(&["procurement"])
}

/// A file of the example lake.
fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("lake").join(name)
}

fn example_text(name: &str) -> String {
    std::fs::read_to_string(example(name)).unwrap()
}

#[track_caller]
fn ingest(lake: &TestLake, source: &str, name: &str, content: impl AsRef<[u8]>) {
    lake.run(&["ingest", source, &lake.file(name, content)]);
}

/// One sheet. A pair of texts is a hyperlink and its label, and `{"date": …}` is a date cell.
fn workbook(rows: &Value) -> Vec<u8> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    for (row, cells) in (0..).zip(rows.as_array().unwrap()) {
        for (column, cell) in (0..).zip(cells.as_array().unwrap()) {
            match cell {
                Value::String(text) => sheet.write(row, column, text),
                Value::Number(number) => sheet.write(row, column, number.as_f64().unwrap()),
                Value::Array(link) => {
                    sheet.write(row, column, Url::new(link[0].as_str().unwrap()).set_text(link[1].as_str().unwrap()))
                }
                Value::Object(cell) => {
                    let date = ExcelDateTime::parse_from_str(cell["date"].as_str().unwrap()).unwrap();
                    sheet.write_with_format(row, column, date, &Format::new().set_num_format("dd.mm.yyyy hh:mm"))
                }
                _ => continue,
            }
            .unwrap();
        }
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn the_example_lake_shows_every_source_without_a_problem() {
    let lake = lake();
    lake.file("lake/varve.toml", example_text("varve.toml"));
    for file in walkdir::WalkDir::new(example("inbox")).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        let name = Path::new("lake").join(file.path().strip_prefix(example("")).unwrap());
        let copy = lake.file(name.to_str().unwrap(), std::fs::read(file.path()).unwrap());
        std::fs::File::open(copy).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    lake.run(&["refresh"]);
    assert_eq!(
        lake.rows("select source_system, entity_kind, count(*) from entities group by 1, 2 order by 1"),
        [
            "egrz|egrz_record|11",
            "eis|tender|2",
            "investment|investment_project|2",
            "kontur|tender|2",
            "lmg_financing|financing_item|3",
            "seldon|tender|1"
        ]
    );
    assert_eq!(lake.rows("select * from problems"), [""; 0]);
}

#[test]
fn every_view_is_empty_before_any_data() {
    let views = "tender_snapshots tender_lots tender_objects egrz_snapshots egrz_parties investment_snapshots \
        financing_snapshots financing_amounts entity_enrichment score_breakdowns";
    let counts: Vec<_> = views.split(' ').map(|view| format!("select count(*) from {view}")).collect();
    assert_eq!(lake().rows(&counts.join(" union ")), ["0"]);
}
