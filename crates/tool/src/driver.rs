//! `aconn driver`.

use crate::attach;
use crate::console::say;
use crate::failure::{Exit, Failure, Result};
use crate::settings::{Role, Scope, Settings};
use crate::signals::Stop;
use aconn_driver::EmbeddedDriver;
use aconn_shm::Cnc;
use std::time::Duration;

const CHECK_PERIOD: Duration = Duration::from_millis(200);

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
    let driver = EmbeddedDriver::acquire(Some(&directory), &settings, connection.driver_timeout);
    let driver = driver.map_err(|error| in_own_words(error.into()))?;
    let place = driver.directory().display();
    let cnc = Cnc::open(driver.directory()).map_err(|error| Exit::Failed.because(error).within(&place))?;
    say(format_args!("the media driver is running in {place}"));
    while stop.sleep(CHECK_PERIOD) {
        if !cnc.is_current() {
            return Err(Exit::Failed.because(format_args!(
                "the media driver has stopped: its files in {place} were deleted or replaced, so no client can use it"
            )));
        }
    }
    Ok(())
}

/// Rewords the library's error, whose advice names a host's keys, so that it names this command's flags.
fn in_own_words(failure: Failure) -> Failure {
    let words = [
        ("the embedded driver", "the media driver"),
        ("turn launchEmbeddedDriver off", "start no other"),
        ("aeronDirectoryName", "--aeron-directory-name"),
    ];
    failure.exit.because(words.iter().fold(failure.message, |message, (hosts, own)| message.replace(hosts, own)))
}
