//! Carries UDP publications from one driver to the other. It loses no packet, since Aeron would send it again.

use crate::driver::{Driver, Origin};
use crate::framework::{Actor, Millis};
use aconn_base::ids::RegistrationId;
use std::rc::Rc;

/// How long a driver waits for a silent sender, and for a silent receiver.
const IMAGE_LIVENESS: Millis = 10_000;
const RECEIVER_TIMEOUT: Millis = 5000;

/// One publication on its way to the other driver. An id is None once its driver has died.
struct Transfer {
    /// The index of the sending driver.
    from: usize,
    /// The ids of the publication, and of the sender's position in it.
    sent: Option<(RegistrationId, RegistrationId)>,
    image_id: Option<RegistrationId>,
    /// When the side that is left gives up.
    deadline: Option<Millis>,
}

pub struct Network {
    actor: Rc<Actor>,
    transfers: Vec<Transfer>,
}

impl Network {
    pub fn new(actor: Rc<Actor>) -> Self {
        Self { actor, transfers: Vec::new() }
    }

    pub fn lose_driver(&mut self, index: usize) {
        for transfer in &mut self.transfers {
            let timeout = if transfer.from == index { IMAGE_LIVENESS } else { RECEIVER_TIMEOUT };
            if transfer.from == index {
                transfer.sent = None
            } else {
                transfer.image_id = None
            }
            transfer.deadline.get_or_insert(self.actor.now() + timeout);
        }
    }

    /// `sender` is the driver with the index `from`. One that is down or paused is None.
    pub fn carry(&mut self, from: usize, mut sender: Option<&mut Driver>, mut receiver: Option<&mut Driver>) {
        if let (Some(sender), Some(receiver)) = (&mut sender, &mut receiver) {
            // An image takes counters, and the sender repeats its SETUP until one has been made.
            if !receiver.lacks_counters() {
                self.connect(from, sender, receiver);
            }
        }
        self.transfers.retain_mut(|transfer| {
            transfer.from != from || transfer.step(&self.actor, sender.as_deref_mut(), receiver.as_deref_mut())
        });
    }

    fn connect(&mut self, from: usize, sender: &mut Driver, receiver: &mut Driver) {
        let is_carried = |id: RegistrationId| {
            let is_its = |it: &&Transfer| it.from == from && it.sent.is_some_and(|(sent, _)| sent == id);
            self.transfers.iter().filter(is_its).any(|it| it.image_id.is_some())
        };
        let wanted = sender.publications.iter().filter(|&(&id, it)| {
            it.is_udp && it.log.end_of_stream().is_none() && receiver.wants(it) && !is_carried(id)
        });
        for id in Vec::from_iter(wanted.map(|(&id, _)| id)) {
            let Some((link_id, position)) = sender.add_sender(id) else { continue };
            let publication = &sender.publications[&id];
            let origin = Origin { initial_term_id: publication.log.initial_term_id, position };
            let image_id = Some(receiver.receive(publication.stream_id, publication.session_id, origin));
            self.transfers.push(Transfer { from, sent: Some((id, link_id)), image_id, deadline: None });
        }
    }
}

impl Transfer {
    /// False once it is over.
    fn step(&mut self, actor: &Actor, sender: Option<&mut Driver>, receiver: Option<&mut Driver>) -> bool {
        let is_overdue = self.deadline.is_some_and(|time| actor.now() >= time);
        match (self.sent, self.image_id, sender, receiver) {
            (Some(sent), Some(image_id), Some(sender), Some(receiver)) => {
                let goes_on = send(actor, sender, sent, receiver, image_id);
                if !goes_on {
                    sender.unsubscribe(sent.1);
                }
                return goes_on;
            }
            (Some((_, link_id)), None, Some(sender), _) if is_overdue => sender.unsubscribe(link_id),
            (None, Some(image_id), _, Some(receiver)) if is_overdue => receiver.abandon_image(image_id),
            (None, None, ..) => {}
            _ => return true,
        }
        false
    }
}

/// Sends some frames. False once the image has ended.
fn send(
    actor: &Actor,
    sender: &Driver,
    (id, link_id): (RegistrationId, RegistrationId),
    receiver: &mut Driver,
    image_id: RegistrationId,
) -> bool {
    let image = &receiver.publications[&image_id];
    let link = sender.publications.get(&id).and_then(|it| Some((it, it.position_of(link_id)?)));
    // A driver drops an image that has no subscriber, even if a subscription has failed to link to it.
    let Some((publication, position)) = link.filter(|_| image.subscribers().next().is_some()) else {
        receiver.abandon_image(image_id);
        return false;
    };
    if publication.log.is_revoked() {
        receiver.revoke_publication(image_id);
        return false;
    }
    for _ in 0..actor.pick(0..64) {
        let has_room = position.position() < image.limit.counter.position().min(publication.written_to);
        let Some(frame) = has_room.then(|| publication.log.copy_frame(position.position())).flatten() else { break };
        image.log.append(&frame);
        position.set_position(position.position() + frame.len() as i64);
    }
    let has_ended =
        publication.log.end_of_stream().is_some_and(|end| position.position() >= end.min(publication.written_to));
    if has_ended {
        receiver.close_publication(image_id);
    }
    !has_ended
}
