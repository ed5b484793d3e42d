//! A network between the server and something that it needs, which a test can break.

use std::{
    io,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
};

use super::{Gate, within};

#[derive(Clone, Copy, Default, PartialEq)]
enum Link {
    #[default]
    Whole,
    Cut,
    /// Requests arrive and replies are lost.
    OneWay,
    /// Every byte waits, and none is lost.
    Stalled,
}

#[derive(Clone, Default)]
pub struct Proxy {
    pub port: u16,
    link: watch::Sender<Link>,
    lost_bytes: watch::Sender<usize>,
    hold: Arc<Mutex<Option<Hold>>>,
}

struct Hold {
    text: &'static str,
    reached: Gate,
    released: Gate,
}

impl Proxy {
    pub(super) fn to(address: String) -> Self {
        let listener = super::listen();
        let proxy = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let shared = proxy.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(shared.clone().relay(near, address.clone()));
            }
        });
        proxy
    }

    /// Closes every connection, and every new one.
    pub async fn cut(&self) {
        self.link.send_replace(Link::Cut);
        within("the connections to close", self.link.closed()).await;
    }

    pub fn mend(&self) {
        self.link.send_replace(Link::Whole);
    }

    pub async fn stall(&self, length: std::time::Duration) {
        self.link.send_replace(Link::Stalled);
        tokio::time::sleep(length).await;
        self.mend();
    }

    async fn passable(&self) {
        self.link.subscribe().wait_for(|link| *link != Link::Stalled).await.ok();
    }

    /// Loses all replies from now on.
    pub fn deafen(&self) {
        self.link.send_replace(Link::OneWay);
    }

    pub async fn lost_a_reply(&self) {
        within("a reply to lose", self.lost_bytes.subscribe().wait_for(|&bytes| bytes > 0)).await.unwrap();
    }

    /// Stops the next request that has `text` in it, and returns when it has come. The gate lets it go on.
    pub fn hold(&self, text: &'static str) -> impl Future<Output = Gate> + use<> {
        let (reached, released) = (Gate::default(), Gate::default());
        *self.hold.lock().unwrap() = Some(Hold { text, reached: reached.clone(), released: released.clone() });
        async move {
            within(text, reached.opened()).await;
            released
        }
    }

    async fn relay(self, mut near: TcpStream, address: String) -> io::Result<()> {
        let mut link = self.link.subscribe();
        let both_ways = async {
            let mut far = TcpStream::connect(address).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            let ((mut requests, mut to_near), (mut replies, mut to_far)) = (near.split(), far.split());
            let back = async {
                let mut buffer = vec![0; 1 << 16];
                while let count @ 1.. = replies.read(&mut buffer).await? {
                    self.passable().await;
                    if *self.link.borrow() == Link::OneWay {
                        self.lost_bytes.send_modify(|bytes| *bytes += count);
                    } else {
                        to_near.write_all(&buffer[..count]).await?;
                    }
                }
                Ok(())
            };
            let forth = async {
                let mut buffer = vec![0; 1 << 16];
                while let count @ 1.. = requests.read(&mut buffer).await? {
                    let is_wanted = |hold: &mut Hold| String::from_utf8_lossy(&buffer[..count]).contains(hold.text);
                    let hold = self.hold.lock().unwrap().take_if(is_wanted);
                    if let Some(Hold { reached, released, .. }) = hold {
                        reached.open();
                        released.opened().await;
                    }
                    self.passable().await;
                    to_far.write_all(&buffer[..count]).await?;
                }
                Ok(())
            };
            tokio::select! {
                ended = back => ended,
                ended = forth => ended,
            }
        };
        tokio::select! {
            biased;
            _ = link.wait_for(|link| *link == Link::Cut) => Ok(()),
            ended = both_ways => ended,
        }
    }
}
