//! Zip files: a workbook, or an archive of files that are read in the order of their names.

use std::fs;
use std::io::BufReader;

use zip::ZipArchive;
use zip::result::ZipError;

use super::workbook::{self, Kind};
use super::{File, Omission, Sink, Table, damaged, format, limits, unsupported};
use crate::error::{Error, Result};

type Archive = ZipArchive<BufReader<fs::File>>;

/// What travels with data in an archive, and is not data.
const ENCLOSURES: [&str; 13] =
    ["md", "rst", "doc", "docx", "rtf", "png", "jpg", "jpeg", "gif", "sig", "xsd", "sha256", "md5"];
const NOTICES: [&str; 5] = ["readme", "license", "licence", "leiame", "copying"];

pub fn read(file: File, bytes: fs::File, sink: &mut dyn Sink) -> Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(bytes)).map_err(unreadable)?;
    if let Some(kind) = workbook_kind(&archive) {
        file.allowance.spend(archive.decompressed_size().map_or(0, |size| size.try_into().unwrap_or(u64::MAX)))?;
        check_workbook(&mut archive, kind)?;
        return workbook::read(file, kind, archive.into_inner().into_inner(), sink);
    }
    if archive.index_for_name("word/document.xml").is_some() {
        return Err(unsupported("a Word document"));
    }
    let names: Vec<_> = archive.file_names().collect::<Result<_, _>>().map_err(unreadable)?;
    let mut members: Vec<_> =
        names.into_iter().map(String::from).zip(0..).filter(|(name, _)| !is_litter(name)).collect();
    members.sort();
    let (enclosures, data): (Vec<_>, Vec<_>) = members.into_iter().partition(|(name, _)| is_enclosure(name));
    for (name, index) in &data {
        let member = archive.by_index(*index).map_err(|error| unreadable(error).at(name))?;
        File { name, part: &file.part_named(name), ..file }.unpack(member, sink).map_err(|error| error.at(name))?;
    }
    if data.is_empty() && !enclosures.is_empty() {
        sink.table(Table::default())?;
    }
    enclosures.iter().try_for_each(|(name, _)| sink.omit(0, Omission::Skipped, "a member that is not a table", name))
}

fn unreadable(error: ZipError) -> Error {
    match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            Error::Input(format!("{error}. Unpack the archive first"))
        }
        _ => damaged("archive", error),
    }
}

fn workbook_kind(archive: &Archive) -> Option<Kind> {
    let has =
        |wanted: &str| archive.file_names().flatten().any(|name| name.replace('\\', "/").eq_ignore_ascii_case(wanted));
    let marks =
        [("xl/workbook.xml", Kind::Xlsx), ("xl/workbook.bin", Kind::Xlsb), ("META-INF/manifest.xml", Kind::Ods)];
    marks.into_iter().find(|(mark, _)| has(mark)).map(|(_, kind)| kind)
}

/// Bounds the parts that calamine holds in memory: all but the sheets of XLSX and XLSB.
fn check_workbook(archive: &mut Archive, kind: Kind) -> Result<()> {
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(unreadable)?;
        let name = member.name().map_err(unreadable)?;
        if !name.contains("worksheets") && member.size() > limits::DOCUMENT_BYTES as u64 {
            return Err(limits::too_large(&format!("the workbook's {name}"), limits::DOCUMENT_BYTES));
        }
    }
    if kind == Kind::Ods {
        workbook::check_extent(BufReader::new(archive.by_name("content.xml").map_err(unreadable)?))?;
    }
    Ok(())
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Folders, and what file managers leave behind.
fn is_litter(path: &str) -> bool {
    base_name(path).is_empty()
        || path.split(['/', '\\']).any(|name| !matches!(name, "." | "..") && super::is_temporary(name))
}

fn is_enclosure(path: &str) -> bool {
    let name = base_name(path).to_lowercase();
    format::has_extension(&name, &ENCLOSURES) || NOTICES.contains(&name.trim_end_matches(".txt"))
}
