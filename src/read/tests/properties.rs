use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::containers::{gzipped, zipped};
use super::transcribe;
use super::typed::{parquet, workbook};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() }
}

const PIECES: &[&str] = &[
    ",",
    ";",
    "\t",
    "\"",
    "\"\"",
    "\n",
    "\r",
    "\r\n",
    " ",
    "a",
    "я",
    "1",
    "Total",
    "# ",
    "sep=",
    "{",
    "}",
    "[",
    "]",
    ":",
    "\"a\":",
    "{\"a\":",
    "null",
    "\\",
    "<table>",
    "<tr>",
    "<td colspan=2>",
    "<td rowspan=3>",
    "</table>",
    "\u{feff}",
];
const SETTINGS: &[&str] = &[
    "",
    "grid = true\nlinks = 'column 3'",
    "header_rows = 3\nfill_down = 'a'",
    "header_row = 2\nsections = true",
    "header_has = 'a'\nrecords = ['a.a', 'a']\ncolumns = 'a'",
    "format = 'json'",
    "format = 'html'\nlinks = 'a'",
];

proptest! {
    #![proptest_config(config(10))]

    /// Repeated until it crosses several of the reader's windows.
    #[test]
    fn written_csv_is_read_back(
        cells in vec(("[aя,;\"\r\n ]{0,400}", "[b€\"]{0,3}"), 1..8),
        separator in select(&[",", ";", "\t"][..]),
        end in select(&["\n", "\r\n", "\r"][..]),
        block in 1000..200_000usize,
    ) {
        let rows: Vec<_> =
            cells.iter().cycle().zip(0..1500).map(|((a, b), id)| vec![id.to_string(), a.clone(), b.clone()]).collect();
        let quote = |cell: &String| format!("\"{}\"", cell.replace('"', "\"\""));
        let line = |row: &Vec<String>| [row[0].clone(), quote(&row[1]), quote(&row[2])].join(separator) + end;
        let text = ["id", "a", "b"].join(separator) + end + &rows.iter().map(line).collect::<String>();
        let read = transcribe(text.as_bytes(), "", block).unwrap();
        prop_assert!(read.rows == rows);
        prop_assert!(read.lines[1500].starts_with("1501: "));
    }

    #[test]
    fn written_json_is_read_back(text in "[aя\"\\\\\n{\\[]{0,300}", is_array: bool, block in 1000..200_000usize) {
        let rows: Vec<_> = (0..1500).map(|id| serde_json::json!({"n": -0.5 * f64::from(id), "text": text}).to_string()).collect();
        let file = if is_array { format!("[{}]", rows.join(",")) } else { rows.join("\r\n") };
        prop_assert!(transcribe(file.as_bytes(), "", block).unwrap().rows.concat() == rows);
    }
}

proptest! {
    #![proptest_config(config(1500))]

    /// The transcript itself asserts the sink's contract.
    #[test]
    fn any_text_is_read_or_refused(pieces in vec(select(PIECES), 0..40), settings in select(SETTINGS)) {
        if let Err(error) = transcribe(pieces.concat().as_bytes(), settings, 7) {
            prop_assert!(matches!(error, crate::Error::Input(_)), "{error}");
        }
    }
}

#[test]
fn a_damaged_binary_file_is_read_or_refused() {
    let book = workbook(|sheet| drop(sheet.write_row_matrix(0, 0, [["id", "name"], ["1", "a"]])));
    let files = [book, parquet(), gzipped(b"id\n1\n"), zipped(&[("a.csv", b"id\n1\n")])];
    proptest!(config(300), |(file: Index, place: Index, byte: u8)| {
        let mut bytes = file.get(&files).clone();
        *place.get_mut(&mut bytes) = byte;
        if let Err(error) = transcribe(&bytes, "", 4096) {
            prop_assert!(matches!(error, crate::Error::Input(_)), "{error}");
        }
    });
}
