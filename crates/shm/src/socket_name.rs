//! The sockets that sleepers are woken through.

use std::hash::Hasher;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// The secret name of a datagram socket, which takes only datagrams that begin with it. It is written nowhere but in
/// the driver's files, so only those who can use the driver can wake the socket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SocketName(pub i64);

impl SocketName {
    pub fn random() -> io::Result<Self> {
        Ok(Self(getrandom::u64()? as i64 | 1))
    }

    /// An abstract address needs no file, and goes with its process. Every user can see it, so it must not give the
    /// name away.
    pub fn address(self) -> io::Result<SocketAddr> {
        // Processes of different builds must agree on the hash, which `DefaultHasher` does not promise.
        #[allow(deprecated)]
        let hash = std::hash::SipHasher::new_with_keys(self.0 as u64, 0).finish();
        let mut address = *b"aconn-wake-00000000";
        address[11..].copy_from_slice(&hash.to_le_bytes());
        SocketAddr::from_abstract_name(address)
    }

    /// What a writer sends.
    pub fn password(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// The socket does not block.
    pub fn bind(self) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::bind_addr(&self.address()?)?;
        socket.set_nonblocking(true)?;
        aconn_base::os::require_password(&socket, u64::from_be_bytes(self.password()))?;
        // Datagrams that came before the password was required are thrown away.
        while socket.recv(&mut [0]).is_ok() {}
        Ok(socket)
    }
}
