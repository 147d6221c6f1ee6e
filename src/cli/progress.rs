//! Signs of life on a terminal. Work that ends soon, or whose stderr is no terminal, shows nothing.

use std::io::IsTerminal;
use std::time::Duration;

use crate::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);

/// Awaits `work` behind a spinner.
pub async fn spinning<T>(doing: &'static str, work: impl Future<Output = T>) -> T {
    reading(doing, &Progress::default(), work).await
}

/// Awaits `work` behind a bar of the bytes that it reads, and a spinner when it reads none.
pub async fn reading<T>(doing: &'static str, progress: &Progress, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let drawing = tokio::spawn(draw(doing, progress.clone()));
    let result = work.await;
    drawing.abort();
    // The bar clears its line as the task ends.
    drawing.await.ok();
    result
}

async fn draw(doing: &'static str, progress: Progress) {
    tokio::time::sleep(PATIENCE).await;
    let bar = ProgressBar::no_length().with_message(doing).with_finish(ProgressFinish::AndClear);
    loop {
        let template = match progress.done() < progress.total() {
            true => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
            false => "{msg} {spinner} {elapsed}",
        };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        bar.set_length(progress.total());
        bar.set_position(progress.done());
        bar.tick();
        tokio::time::sleep(FRAME).await;
    }
}
