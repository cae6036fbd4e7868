//! A progress bar that appears only after `SHOW_DELAY`.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const SHOW_DELAY: Duration = Duration::from_millis(300);

pub struct DelayedProgressBar {
    label: &'static str,
    start_time: Instant,
    bar: Option<ProgressBar>,
}

impl DelayedProgressBar {
    pub fn new(label: &'static str) -> Self {
        Self {
            label,
            start_time: Instant::now(),
            bar: None,
        }
    }

    pub fn set_position(&mut self, done_bytes: u64, total_bytes: u64) {
        if self.start_time.elapsed() < SHOW_DELAY {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar:.cyan} {bytes} of {total_bytes}");
            ProgressBar::new(total_bytes)
                .with_style(style.expect("the progress bar template is valid"))
                .with_message(self.label)
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_position(done_bytes);
    }
}
