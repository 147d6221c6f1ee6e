//! Drives the `varve` binary over a lake in a temporary folder.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A temporary folder that is every command's working directory, with a lake in its `lake/`.
pub struct TestLake {
    folder: TempDir,
}

/// What a command did.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts that either stream holds this text.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "expected {text:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl TestLake {
    /// Runs `init` with these packs.
    #[track_caller]
    pub fn new(packs: &[&str]) -> Self {
        let lake = Self::absent();
        let args: Vec<_> = ["init"].into_iter().chain(packs.iter().flat_map(|pack| ["--pack", pack])).collect();
        lake.run(&args);
        lake
    }

    /// An empty folder, with no lake yet.
    pub fn absent() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    /// The working directory of commands.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The lake's own folder.
    pub fn root(&self) -> PathBuf {
        self.folder().join("lake")
    }

    /// Writes a file under the working directory, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Writes the lake's own `sql/NAME.sql`.
    pub fn view(&self, name: &str, sql: &str) {
        self.file(&format!("lake/sql/{name}.sql"), sql);
    }

    /// Appends to varve.toml.
    pub fn configure(&self, toml: &str) {
        let mut file = fs::File::options().append(true).open(self.root().join("varve.toml")).unwrap();
        writeln!(file, "\n{toml}").unwrap();
    }

    /// The binary, aimed at this lake, to spawn or to give an environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_varve"));
        command.current_dir(self.folder()).env("VARVE_LAKE", self.root()).stdin(Stdio::null()).args(args);
        command
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        self.exits(0, args)
    }

    /// Runs a command that must end with this status.
    #[track_caller]
    pub fn exits(&self, status: i32, args: &[&str]) -> Run {
        let run = Run::of(&mut self.command(args));
        assert_eq!(run.status, status, "varve {}\n{}{}", args.join(" "), run.stdout, run.stderr);
        run
    }

    /// Runs a command with this on its standard input, whatever its status.
    pub fn pipe(&self, input: impl AsRef<[u8]>, args: &[&str]) -> Run {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        Run::of(self.command(args).stdin(file))
    }

    /// A query's rows as text, without the header. Null is the empty string.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Vec<Vec<String>> {
        self.sql_with(&[], query)
    }

    /// The same, with flags such as `--no-cache`.
    #[track_caller]
    pub fn sql_with(&self, flags: &[&str], query: &str) -> Vec<Vec<String>> {
        let csv = self.run(&[&["sql", "--format", "csv", "--exact"], flags, &["--", query]].concat()).stdout;
        let text = |cell: &[u8]| String::from_utf8(cell.to_vec()).unwrap();
        let records = simd_csv::Reader::from_reader(csv.as_bytes()).into_byte_records();
        records.map(|record| record.unwrap().iter().map(text).collect()).collect()
    }

    /// A query's rows, each with its cells joined by `|`.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        self.sql(query).iter().map(|row| row.join("|")).collect()
    }

    /// The one row of a query, with its cells joined by `|`.
    #[track_caller]
    pub fn row(&self, query: &str) -> String {
        let mut rows = self.rows(query);
        assert_eq!(rows.len(), 1, "{query} gave {rows:?}");
        rows.remove(0)
    }
}
