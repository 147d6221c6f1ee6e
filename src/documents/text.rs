//! A file's text, page by page. Nothing here fails: what cannot be read becomes a page that says so.

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use zip::ZipArchive;

use super::office;

/// Raised when the same file would give other text.
pub(super) const VERSION: u32 = 1;

const MAX_DEPTH: usize = 3;
const MAX_MEMBERS: usize = 2_000;
const MAX_UNPACKED: u64 = 500_000_000;
const MAX_TEXT: usize = 50_000_000;

/// Why a part cannot be read.
pub(super) type Fault = Box<dyn std::error::Error>;
pub(super) type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PageState {
    Parsed,
    /// A page of a PDF with no text layer, or an image.
    Scanned,
    Unreadable,
}

/// A page of a PDF or DOCX, a sheet of a workbook, or a whole file that has no pages to give.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Page {
    /// The path inside the archive; empty for a plain file.
    pub part: String,
    pub format: &'static str,
    /// From 1, within the part.
    pub page: Option<usize>,
    pub state: PageState,
    pub reason: Option<String>,
    pub text: String,
}

/// The pages of a file, whose kind is told by its content. There is at least one.
pub(super) fn pages(bytes: &[u8]) -> Vec<Page> {
    let mut extraction = Extraction::new(MAX_UNPACKED);
    extraction.file("", bytes, 0);
    extraction.pages
}

/// The pages so far, and what is left of the limits that all of an archive's members share.
struct Extraction {
    pages: Vec<Page>,
    members_left: usize,
    unpacked_left: u64,
    text_left: usize,
}

impl Extraction {
    fn new(unpacked_left: u64) -> Self {
        Self { pages: Vec::new(), members_left: MAX_MEMBERS, unpacked_left, text_left: MAX_TEXT }
    }

    fn file(&mut self, part: &str, bytes: &[u8], depth: usize) {
        let (format, before) = (format_of(bytes), self.pages.len());
        if format == "image" {
            return self.mark(part, format, PageState::Scanned, "it is an image".into());
        }
        // The parsers are others' code, and the input is a stranger's.
        let read = catch_unwind(AssertUnwindSafe(|| self.read(part, format, bytes, depth)));
        match read.unwrap_or_else(|_| Err("it is damaged".into())) {
            Err(fault) => self.mark(part, format, PageState::Unreadable, fault.to_string()),
            Ok(()) if self.pages.len() == before => {
                self.mark(part, format, PageState::Unreadable, "it is empty".into())
            }
            Ok(()) => {}
        }
    }

    fn read(&mut self, part: &str, format: &'static str, bytes: &[u8], depth: usize) -> Result<(), Fault> {
        let open = || ZipArchive::new(Cursor::new(bytes));
        let texts = match format {
            "zip" => return self.archive(part, open()?, depth),
            "pdf" => crate::read::pdf::pages(bytes)?,
            "docx" => office::docx(&self.unpack(open()?.by_name(office::DOCX_BODY)?)?)?,
            "xlsx" => {
                // The workbook's reader has no limit of its own, so measure first.
                let mut archive = open()?;
                for index in 0..archive.len() {
                    self.unpack(archive.by_index(index)?)?;
                }
                office::xlsx(bytes, self.text_left)?
            }
            _ if bytes.is_empty() => Vec::new(),
            _ => return Err("only PDF, DOCX, XLSX and ZIP are read; convert it and add it again".into()),
        };
        for (text, page) in texts.iter().map(|text| tidy(text)).zip(1..) {
            self.text_left = self.text_left.checked_sub(text.len() + 100).ok_or("it has too much text")?;
            let scanned = format == "pdf" && !text.chars().any(char::is_alphabetic);
            let state = if scanned { PageState::Scanned } else { PageState::Parsed };
            let reason = scanned.then(|| "the page has no text layer".into());
            self.pages.push(Page { part: part.into(), format, page: Some(page), state, reason, text });
        }
        Ok(())
    }

    fn archive(&mut self, part: &str, mut archive: Archive, depth: usize) -> Result<(), Fault> {
        if depth == MAX_DEPTH {
            return Err(format!("archives are nested over {MAX_DEPTH} deep").into());
        }
        let names: Vec<String> = archive.file_names_raw().map(member_name).collect();
        for (index, name) in names.iter().enumerate() {
            if name.ends_with('/') || name.starts_with("__MACOSX/") {
                continue;
            }
            self.members_left = self.members_left.checked_sub(1).ok_or("it has too many members")?;
            let path = if part.is_empty() { name.clone() } else { format!("{part}/{name}") };
            match archive.by_index(index).map_err(Fault::from).and_then(|member| self.unpack(member)) {
                Ok(bytes) => self.file(&path, &bytes, depth + 1),
                Err(fault) => self.mark(&path, "other", PageState::Unreadable, fault.to_string()),
            }
        }
        Ok(())
    }

    /// Counts the bytes that come out, since the size that an archive declares may be false.
    fn unpack(&mut self, member: impl Read) -> Result<Vec<u8>, Fault> {
        let (mut bytes, allowed) = (Vec::new(), self.unpacked_left);
        let read = member.take(allowed + 1).read_to_end(&mut bytes);
        self.unpacked_left = allowed.saturating_sub(bytes.len() as u64);
        if read? as u64 > allowed {
            return Err("it is too large when unpacked".into());
        }
        Ok(bytes)
    }

    fn mark(&mut self, part: &str, format: &'static str, state: PageState, reason: String) {
        self.pages.push(Page {
            part: part.into(),
            format,
            page: None,
            state,
            reason: Some(reason),
            text: String::new(),
        });
    }
}

fn format_of(bytes: &[u8]) -> &'static str {
    if bytes.starts_with(b"PK") {
        return match ZipArchive::new(Cursor::new(bytes)) {
            Ok(archive) if archive.index_for_name(office::DOCX_BODY).is_some() => "docx",
            Ok(archive) if archive.index_for_name("xl/workbook.xml").is_some() => "xlsx",
            _ => "zip",
        };
    }
    if crate::read::pdf::is_pdf(bytes) {
        return "pdf";
    }
    let images: [&[u8]; 4] = [b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*"];
    if images.iter().any(|magic| bytes.starts_with(magic)) { "image" } else { "other" }
}

/// Russian Windows writes names in code page 866, and does not say so.
fn member_name(raw: &[u8]) -> String {
    String::from_utf8(raw.to_vec()).unwrap_or_else(|_| encoding_rs::IBM866.decode(raw).0.into_owned())
}

/// One space between words and no blank lines, so that a rule need not know the layout.
fn tidy(text: &str) -> String {
    let text = text.replace(['\u{ad}', '\u{200b}', '\0'], "");
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in members {
            writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            writer.write_all(bytes).unwrap();
        }
        writer.finish().unwrap().into_inner()
    }

    fn docx(body: &str) -> Vec<u8> {
        zip(&[(office::DOCX_BODY, format!("<w:document><w:body>{body}</w:body></w:document>").as_bytes())])
    }

    fn texts(bytes: &[u8]) -> Vec<String> {
        pages(bytes).into_iter().map(|page| page.text).collect()
    }

    #[test]
    fn a_docx_joins_its_runs_and_breaks_each_page_once() {
        let body = "<w:p><w:r><w:t>Ава</w:t></w:r><w:r><w:t>нс &amp; &#8470;1</w:t><w:delText>old</w:delText></w:r></w:p>\
            <w:p><w:r><w:br w:type=\"page\"/></w:r></w:p><w:p><w:r><w:lastRenderedPageBreak/><w:t>two</w:t></w:r></w:p>\
            <w:tbl><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc><w:p><w:t>b</w:t></w:p></w:tc></w:tr></w:tbl>";
        assert_eq!(texts(&docx(body)), ["Аванс & №1", "two\na\nb"]);
    }

    #[test]
    fn a_workbook_has_a_page_for_each_sheet() {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet();
        sheet.write(0, 0, "Гарантия").unwrap().write(0, 2, 24).unwrap().write(1_000_000, 16_000, "far").unwrap();
        workbook.add_worksheet().write(0, 0, "second").unwrap();
        assert_eq!(texts(&workbook.save_to_buffer().unwrap()), ["Гарантия 24\nfar", "second"]);
    }

    #[test]
    fn a_bad_member_is_marked_and_the_others_are_read() {
        let inner = zip(&[("c.docx", &docx("<w:t>deep</w:t>"))]);
        let archive = zip(&[("a.pdf", b"%PDF-1.4 torn"), ("b.png", b"\x89PNG"), ("in.zip", &inner), ("e", b"")]);
        let found: Vec<_> = pages(&archive).into_iter().map(|page| (page.part, page.state)).collect();
        let expected = [
            ("a.pdf", PageState::Unreadable),
            ("b.png", PageState::Scanned),
            ("in.zip/c.docx", PageState::Parsed),
            ("e", PageState::Unreadable),
        ];
        assert_eq!(found, expected.map(|(part, state)| (part.to_string(), state)));
    }

    #[test]
    fn unpacking_and_nesting_are_bounded() {
        let mut extraction = Extraction::new(1_000);
        extraction.file("", &zip(&[("big", &[0; 1_001])]), 0);
        assert_eq!(extraction.pages[0].reason.as_deref(), Some("it is too large when unpacked"));
        let nested = (0..5).fold(Vec::new(), |inner, _| zip(&[("z", &inner)]));
        assert_eq!(pages(&nested)[0].reason.as_deref(), Some("archives are nested over 3 deep"));
    }

    #[test]
    fn a_file_cut_short_anywhere_is_marked() {
        let whole = docx("<w:p><w:t>text</w:t></w:p>");
        for length in 0..whole.len() - 2 {
            assert_eq!(pages(&whole[..length])[0].state, PageState::Unreadable, "{length}");
        }
    }

    #[test]
    fn names_from_russian_windows_are_decoded() {
        assert_eq!(member_name(b"\x92\x87.pdf"), "ТЗ.pdf");
    }
}
