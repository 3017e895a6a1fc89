//! A loopback port that stays ours while the server that listens on it is down.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A free port of 127.0.0.1 that the system hands to nobody else until this is dropped.
///
/// Asking for port 0 and closing the socket leaves the port to the next process that asks, or to any outgoing
/// connection. This keeps a socket bound without listening. Linux then skips the port when it picks one, lets a server
/// that sets `SO_REUSEADDR` listen on it, and refuses connections while none does. Other systems do not allow the
/// second bind, so there the port is only known to have been free.
#[derive(Debug)]
pub struct ReservedPort {
    number: u16,
    _holder: Option<Socket>,
}

impl ReservedPort {
    /// Reserves a port of the system's choice.
    pub fn new() -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { number: address.port(), _holder: cfg!(target_os = "linux").then_some(socket) })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn servers_come_and_go_on_a_port_that_stays_taken() {
        let port = ReservedPort::new().unwrap();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.number()));
        for _ in 0..2 {
            let stranger = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            assert_eq!(stranger.bind(&address.into()).unwrap_err().kind(), io::ErrorKind::AddrInUse);
            let _server = TcpListener::bind(address).unwrap();
            TcpStream::connect(address).unwrap();
        }
    }
}
