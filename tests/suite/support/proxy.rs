//! A loopback port that leads to the broker, until a test makes it fail.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use url::Url;

use super::broker_url;

/// Forwards connections to the broker. It can refuse, cut or silently stall them.
pub struct Proxy {
    broker_url: Url,
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    mode: Mode,
    accepted: usize,
    links: Vec<Arc<Link>>,
    delay: Option<Delay>,
}

/// Some text, and how long the bytes that have it are held up.
type Delay = (&'static str, Duration);

/// What happens to a new connection.
#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Forward,
    Refuse,
    Ignore,
    Dropped,
}

struct Link {
    ends: [TcpStream; 2],
    stalled: AtomicBool,
    delay: Option<Delay>,
}

impl Proxy {
    pub fn start() -> Self {
        Self::to(&broker_url())
    }

    /// Leads to another of the broker's ports.
    pub fn to(url: &str) -> Self {
        let broker_url = Url::parse(url).unwrap();
        let broker = broker_url.socket_addrs(|| None).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { broker_url, address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                state.accepted += 1;
                match state.mode {
                    Mode::Dropped => return,
                    Mode::Refuse => {}
                    mode => {
                        let link = Link::open(client, broker, mode == Mode::Ignore, state.delay);
                        state.links.push(link);
                    }
                }
            }
        });
        proxy
    }

    /// The broker's URL, by way of this proxy.
    pub fn url(&self) -> String {
        let mut url = self.broker_url.clone();
        url.set_ip_host(self.address.ip()).unwrap();
        url.set_port(Some(self.address.port())).unwrap();
        url.into()
    }

    /// How many connections have been tried.
    pub fn attempts(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    /// Closes new connections at once.
    pub fn refuse(&self) {
        self.state.lock().unwrap().mode = Mode::Refuse;
    }

    /// Accepts new connections, and never answers them.
    pub fn ignore(&self) {
        self.state.lock().unwrap().mode = Mode::Ignore;
    }

    /// Forwards new connections again.
    pub fn forward(&self) {
        self.state.lock().unwrap().mode = Mode::Forward;
    }

    /// Keeps the present connections open, and lets nothing more through them.
    pub fn stall(&self) {
        self.state.lock().unwrap().links.iter().for_each(|link| link.stalled.store(true, SeqCst));
    }

    /// Has new connections pause for `time` whenever `text` is about to pass.
    pub fn delay(&self, text: &'static str, time: Duration) {
        self.state.lock().unwrap().delay = Some((text, time));
    }

    /// Closes the present connections.
    pub fn cut(&self) {
        for link in self.state.lock().unwrap().links.drain(..) {
            link.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().mode = Mode::Dropped;
        self.cut();
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(self.address);
    }
}

impl Link {
    fn open(
        client: TcpStream,
        broker: SocketAddr,
        stalled: bool,
        delay: Option<Delay>,
    ) -> Arc<Self> {
        let ends = [client, TcpStream::connect(broker).unwrap()];
        let link = Arc::new(Self { ends, stalled: stalled.into(), delay });
        for from in [0, 1] {
            let link = link.clone();
            thread::spawn(move || link.pump(&link.ends[from], &link.ends[1 - from]));
        }
        link
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if let Some((text, time)) = self.delay
                && buffer[..length].windows(text.len()).any(|bytes| bytes == text.as_bytes())
            {
                thread::sleep(time);
            }
            if !self.stalled.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !self.stalled.load(SeqCst) {
            let _ = to.shutdown(Shutdown::Write);
        }
    }
}
