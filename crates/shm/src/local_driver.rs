//! A sleeping driver in this process, whose sending and receiving a host's thread may do instead of waking it.

use super::socket_name::SocketName;
use aconn_base::ids::RegistrationId;
use aconn_base::os::PerProcess;
use aconn_base::report::lock;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// None of these waits for the driver's thread.
pub trait LocalDriver: Send + Sync {
    /// Sends what has been written to that publication. False if the caller must ring the doorbell instead.
    fn send(&self, log_id: RegistrationId) -> bool;

    /// Makes the caller the one thread that sleeps on the driver's sockets, and gives the name that also wakes it.
    fn take_seat(&self) -> Option<SocketName>;

    /// Sleeps until that name is woken or a datagram comes, and receives the datagram.
    fn sleep_in_seat(&self, longest: Duration);

    fn leave_seat(&self);
}

type Drivers = Vec<(SocketName, Weak<dyn LocalDriver>)>;

/// By the names of their doorbells.
static DRIVERS: PerProcess<Mutex<Drivers>> = PerProcess::new();

/// Call it before the doorbell is opened.
pub fn register_local_driver(doorbell: SocketName, driver: Weak<dyn LocalDriver>) {
    let mut drivers = lock(DRIVERS.get());
    drivers.retain(|(_, driver)| driver.strong_count() > 0);
    drivers.push((doorbell, driver));
}

pub(super) fn find(doorbell: SocketName) -> Option<Weak<dyn LocalDriver>> {
    lock(DRIVERS.get()).iter().find(|(name, _)| *name == doorbell).map(|(_, driver)| driver.clone())
}

/// A place on a local driver's sockets, until it is dropped.
pub struct Seat {
    driver: Arc<dyn LocalDriver>,
    name: SocketName,
}

impl Seat {
    pub fn take(driver: Arc<dyn LocalDriver>) -> Option<Self> {
        driver.take_seat().map(|name| Self { driver, name })
    }

    /// What the writers of the sleeper's logs must be asked to wake.
    pub fn name(&self) -> SocketName {
        self.name
    }

    pub fn sleep(self, longest: Duration) {
        self.driver.sleep_in_seat(longest);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.driver.leave_seat();
    }
}
