//! A model of a program that subscribes to a stream, and reads it at its own pace.

use crate::driver::Driver;
use crate::framework::{Actor, Fault, Millis, fault_kinds};
use aconn_base::ids::{RegistrationId, StreamId};
use aconn_shm::Counter;
use std::rc::Rc;

fault_kinds! {
    pub enum SubscriberFault {
        /// It closes its subscription, whatever it has read.
        Unsubscribe,
        /// Its subscription lasts until the driver times it out.
        KillSubscriber,
        StallSubscriber,
        /// It unsubscribes every few steps, and soon subscribes again.
        Flap,
    }
}

struct Subscription {
    id: RegistrationId,
    heartbeat: Counter,
}

pub struct Subscriber {
    pub actor: Rc<Actor>,
    stream_id: StreamId,
    subscription: Option<Subscription>,
    /// It neither subscribes nor reads until then.
    idle_until: Millis,
    flaps_until: Millis,
}

impl Subscriber {
    pub fn new(actor: Rc<Actor>, stream_id: StreamId) -> Self {
        Self { actor, stream_id, subscription: None, idle_until: 0, flaps_until: 0 }
    }

    pub fn suffer(&mut self, driver: &mut Driver, fault: &Fault) -> Option<()> {
        self.subscription.take_if(|subscription| !driver.has_client(&subscription.heartbeat));
        match fault.kind()? {
            SubscriberFault::Unsubscribe => driver.unsubscribe(self.subscription.take()?.id),
            SubscriberFault::KillSubscriber => _ = self.subscription.take()?,
            SubscriberFault::StallSubscriber => _ = self.subscription.as_ref()?,
            SubscriberFault::Flap => {
                self.flaps_until = self.actor.now() + fault.lasts;
                return Some(());
            }
        }
        self.idle_until = self.actor.now() + fault.lasts;
        Some(())
    }

    pub fn step(&mut self, driver: &mut Driver) {
        self.subscription.take_if(|subscription| !driver.has_client(&subscription.heartbeat));
        self.subscription.iter().for_each(|subscription| subscription.heartbeat.set(driver.clock().0));
        if self.actor.now() < self.idle_until {
            return;
        }
        let leaves = self.actor.now() < self.flaps_until && self.actor.one_in(3);
        if let Some(subscription) = self.subscription.take_if(|_| leaves) {
            self.idle_until = self.actor.now() + self.actor.pick(0..40);
            return driver.unsubscribe(subscription.id);
        }
        match &self.subscription {
            Some(subscription) => self.read(driver, subscription.id),
            None if driver.is_paused() || driver.lacks_counters() => {}
            None => {
                let (client_id, id) = (driver.next_client_id(), driver.next_id());
                self.subscription = Some(Subscription { id, heartbeat: driver.admit(client_id) });
                driver.subscribe(id, client_id, self.stream_id, None);
            }
        }
    }

    fn read(&self, driver: &Driver, subscription_id: RegistrationId) {
        for (_, publication, counter) in driver.images(subscription_id) {
            // It may stop between the frames of one message.
            for _ in 0..self.actor.pick(0..16) {
                let Some(frame) = publication.log.copy_frame(counter.position()) else { break };
                counter.set_position(counter.position() + frame.len() as i64);
            }
        }
    }
}
