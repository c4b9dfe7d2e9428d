//! The processes that send, echo and time messages. Each does one `Task`, and prints its figures as JSON.

mod disk;
mod far_end;
mod handles;
mod recording;
mod sockets;
mod streams;
mod timing;

use super::control::Control;
use super::scratch;
use super::task::{Route, Task};
use crate::console;
use crate::failure::{Exit, Result};
use std::os::fd::AsFd;
use std::path::Path;

pub fn run(task: &Task, directory: &Path) -> Result<()> {
    let figures = match task {
        Task::Near { end, row_length } if end.route == Route::Sockets => sockets::measure(end, control()?, *row_length),
        Task::Near { end, row_length } => streams::measure(end, control()?, *row_length),
        Task::Far { end } => {
            let serve = if end.route == Route::Sockets { sockets::serve } else { streams::serve };
            let mut control = control()?;
            return serve(end, &mut control).inspect_err(|failure| control.send_failure(failure));
        }
        Task::Disk { row_length } => disk::measure(directory, *row_length),
        Task::Record { stage, driver_directory, row_length } => {
            recording::measure(*stage, driver_directory, directory, *row_length)
        }
        Task::Sweep => return scratch::sweep(directory).map_err(|error| Exit::Failed.because(error)),
    };
    console::print(&serde_json::to_string(&figures?).expect("figures are plain data")).map(drop)
}

fn control() -> Result<Control> {
    std::io::stdin().as_fd().try_clone_to_owned().map(Control::new).map_err(|error| Exit::Failed.because(error))
}
