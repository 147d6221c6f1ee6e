//! `export`, and the export of `refresh`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use varve::Lake;
use varve::export::export;
use varve::store::{Faults, Operation, Phase, Store};

use crate::harness::TestLake;
use crate::scenarios::shop;

fn stocked() -> TestLake {
    let lake = shop();
    lake.run(&["ingest", "shop", &lake.file("2026-01-01.csv", "id,name,price\n1,Apple,1.50\n2,Beet,2\n")]);
    lake
}

/// The name and the bytes of each file that a reader would see.
fn files(lake: &TestLake, folder: &str) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(lake.folder().join(folder)).unwrap().map(Result::unwrap);
    let visible = entries.filter(|entry| entry.file_name() != ".lock");
    let mut files: Vec<_> =
        visible.map(|e| (e.file_name().into_string().unwrap(), fs::read(e.path()).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn the_usual_views_come_with_a_manifest_and_plain_types() {
    let lake = stocked();
    lake.view("odd", "select arrow_cast(1, 'UInt64') as n, timestamp '2026-01-01 10:00:00' as at, null as nothing");
    let manifest = lake.run(&["export", "out", "--json"]).json();
    for (view, rows) in [("entities", 2), ("shop_snapshots", 2), ("source_batches", 1), ("problems", 0), ("odd", 1)] {
        assert_eq!(manifest["views"][view]["rows"], rows, "{view}");
    }
    let types = |view: &str| {
        let file = fs::File::open(lake.folder().join(format!("out/{view}.parquet"))).unwrap();
        let schema = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().schema().clone();
        schema.fields().iter().map(|field| field.data_type().clone()).collect::<Vec<_>>()
    };
    assert_eq!(
        types("odd"),
        [DataType::Int64, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), DataType::Utf8]
    );
    assert!(types("shop_snapshots").contains(&DataType::Decimal128(18, 2)));
}

#[test]
fn a_view_that_fails_leaves_the_previous_export_whole() {
    let lake = stocked();
    lake.run(&["export", "out", "entities"]);
    let before = files(&lake, "out");
    lake.run(&["ingest", "shop", &lake.file("2026-01-02.csv", "id,name\n3,Corn\n")]);
    lake.view("broken", "select cast(current_title as int) as n from entities");
    lake.exits(1, &["export", "out", "entities", "broken"]).says("broken");
    lake.exits(1, &["export", "out", "entities", "../entitys"]).says("there is no view");
    assert_eq!(files(&lake, "out"), before);
}

#[test]
fn an_older_commit_never_replaces_a_newer() {
    let (newer, older) = (stocked(), shop());
    let out = newer.folder().join("out").to_str().unwrap().to_owned();
    newer.run(&["export", &out, "entities"]);
    let before = files(&newer, "out");
    older.exits(1, &["export", &out, "entities"]).says("newer");
    assert_eq!(files(&newer, "out"), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_export_yields_to_a_newer_one_that_overtakes_it() {
    let folder = Arc::new(stocked());
    let lake = Lake::open(folder.root().to_str().unwrap()).await.unwrap();
    let (syncs, other) = (AtomicUsize::new(0), Arc::clone(&folder));
    let overtake = Faults::new(move |step| {
        if (step.operation, step.phase) == (Operation::Sync, Phase::Before) && syncs.fetch_add(1, Ordering::SeqCst) == 0
        {
            other.run(&["ingest", "shop", &other.file("2026-01-02.csv", "id,name\n3,Corn\n")]);
            other.run(&["export", "out", "entities"]);
        }
        Ok(())
    });
    let target = Store::open(folder.folder().join("out")).unwrap().with_faults(overtake);
    let error = export(&lake, &target, &["entities".into()]).await.unwrap_err();
    assert!(error.to_string().contains("newer"), "{error}");
    let manifest: serde_json::Value = serde_json::from_slice(&files(&folder, "out")[1].1).unwrap();
    assert_eq!(manifest["views"]["entities"]["rows"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn exports_to_an_object_store_take_turns() {
    let folder = stocked();
    let lake = Lake::open(folder.root().to_str().unwrap()).await.unwrap();
    let (target, views) = (Store::open("memory://exports/bi").unwrap(), [["entities".into()], ["versions".into()]]);
    let (first, second) =
        tokio::try_join!(export(&lake, &target, &views[0]), export(&lake, &target, &views[1])).unwrap();
    assert_eq!(first.views.len() + second.views.len(), 3, "the later manifest lists both");
    let files: Vec<_> = target.list("").await.unwrap().into_iter().map(|entry| entry.path).collect();
    assert_eq!(files, ["entities.parquet", "manifest.json", "versions.parquet"]);
}

#[test]
fn refresh_exports_again_only_when_something_differs() {
    let lake = stocked();
    lake.configure("[export]\nto = 'out'\nviews = ['versions']");
    let exports = || !lake.run(&["refresh", "--json"]).json()["export"].is_null();
    assert_eq!([exports(), exports()], [true, false]);
    lake.view("versions", "select 1 as one");
    assert_eq!([exports(), exports()], [true, false]);
    fs::remove_file(lake.root().join("out/versions.parquet")).unwrap();
    assert_eq!([exports(), exports()], [true, false]);
}
