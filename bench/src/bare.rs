//! What the sockets alone cost when each delivery is a write: a process that knows every event and its matches
//! beforehand, stores nothing, and only writes to the sockets.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::{Child, Command};

use crate::quotes::Load;

/// About that of a frame with one quote. It begins with the quote's id.
const MESSAGE_BYTES: usize = 256;
const THREADS: usize = 2;

/// The sending process. It is this program again, since one process may not have both ends of so many connections.
pub struct Sender {
    process: Child,
    address: SocketAddr,
}

impl Sender {
    pub async fn start(load: Load) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--send-bare").arg(serde_json::to_string(&load)?);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(process.stdout.take().context("the sender has no output")?).lines();
        Ok(Self { process, address: lines.next_line().await?.context("the sender did not start")?.parse()? })
    }

    pub fn pid(&self) -> u32 {
        self.process.id().expect("nobody has waited for it")
    }

    /// Opens the connection of this number.
    pub async fn connect(&self, number: u64) -> Result<BufReader<TcpStream>> {
        let mut socket = TcpStream::connect(self.address).await?;
        socket.write_u64_le(number).await?;
        socket.read_u8().await?;
        Ok(BufReader::with_capacity(16 * MESSAGE_BYTES, socket))
    }

    /// Has the load sent from that instant on. One more connection tells it the time of day then.
    pub async fn begin(&self, began: Instant) -> Result<()> {
        let time = SystemTime::now().duration_since(UNIX_EPOCH)? + (began - Instant::now());
        Ok(TcpStream::connect(self.address).await?.write_u64_le(time.as_micros().try_into()?).await?)
    }
}

/// The id of the next quote.
pub async fn receive(socket: &mut BufReader<TcpStream>) -> Result<u64> {
    let id = socket.read_u64_le().await?;
    socket.read_exact(&mut [0; MESSAGE_BYTES - 8]).await?;
    Ok(id)
}

/// What the sending process does. It ends when its input does.
pub fn send(load: &str) -> Result<()> {
    let (load, socket): (Load, _) = (serde_json::from_str(load)?, TcpSocket::new_v4()?);
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener: TcpListener = socket.listen(1024)?.into_std()?;
    listener.set_nonblocking(false)?;
    println!("{}", listener.local_addr()?);
    let ending = thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0)
    });

    let mut sockets = Vec::new();
    for _ in 0..load.connections() {
        let (mut socket, mut number) = (listener.accept()?.0, [0; 8]);
        socket.set_nodelay(true)?;
        socket.read_exact(&mut number)?;
        socket.write_all(&[0])?;
        sockets.push((u64::from_le_bytes(number), socket));
    }
    sockets.sort_by_key(|(number, _)| *number);
    let mut micros = [0; 8];
    listener.accept()?.0.read_exact(&mut micros)?;
    let wait = (UNIX_EPOCH + Duration::from_micros(u64::from_le_bytes(micros))).duration_since(SystemTime::now());

    let (began, sockets) = (Instant::now() + wait.unwrap_or_default(), &sockets);
    let share = move |thread: usize| -> Result<()> {
        let mut message = [0; MESSAGE_BYTES];
        for id in 0..load.events {
            thread::sleep(began + load.due(id) - Instant::now());
            message[..8].copy_from_slice(&id.to_le_bytes());
            for connection in load.matches(id).filter(|connection| connection % THREADS == thread) {
                (&sockets[connection].1).write_all(&message)?;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: [_; THREADS] = std::array::from_fn(|thread| scope.spawn(move || share(thread)));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a sender failed"))?)
    })?;
    ending.join().map_err(|_| anyhow!("the wait for the end failed"))
}
