//! `aconn driver`.

use crate::aeron::EmbeddedDriver;
use crate::tool::attach;
use crate::tool::console::say;
use crate::tool::failure::Result;
use crate::tool::settings::{Role, Scope, Settings};
use crate::tool::signals::Stop;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  aconn driver
  aconn driver --aeron-directory-name /dev/shm/prices --driver-profile latency
  aconn driver --group trading
  aconn driver --config driver.yaml";

/// Run a media driver, with no Java, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("driver-group", |flag| flag.visible_alias("group")))]
pub struct Options {
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        matches!(key, "aeronDirectoryName" | "driverTimeoutMillis" | "driver")
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut values = options.settings.values()?;
    values.insert("launchEmbeddedDriver".to_owned(), true.into());
    let connection = Role::Source.validate(&values)?;
    let (directory, stop) = (attach::directory(&connection), Stop::on_signal());
    let settings = connection.embedded.unwrap_or_default();
    let driver = EmbeddedDriver::acquire(Some(&directory), &settings, connection.driver_timeout)?;
    say(format_args!("the media driver is running in {}", driver.directory().display()));
    stop.sleep(Duration::MAX);
    Ok(())
}
