//! A blocking client of the stream protocol that shares no code with the product. It publishes in
//! batches, as stream producers do, and asks for stored offsets. The benchmark uses it too.

use std::{
    io::{Error, Read, Result, Write},
    net::{TcpStream, ToSocketAddrs},
};

const DECLARE_PUBLISHER: u16 = 0x01;
const PUBLISH: u16 = 0x02;
const PUBLISH_CONFIRM: u16 = 0x03;
const STORE_OFFSET: u16 = 0x0a;
const QUERY_OFFSET: u16 = 0x0b;
const PEER_PROPERTIES: u16 = 0x11;
const SASL_HANDSHAKE: u16 = 0x12;
const SASL_AUTHENTICATE: u16 = 0x13;
const TUNE: u16 = 0x14;
const OPEN: u16 = 0x15;
const CLOSE: u16 = 0x16;

const OK: [u8; 2] = [0, 1];
const PUBLISHER: u8 = 0;

/// A connection as `guest`, for one stream.
pub struct StreamClient {
    socket: TcpStream,
    stream: String,
    published: u64,
}

/// An entry that holds one message with this body.
pub fn entry(body: &[u8]) -> Vec<u8> {
    sized(&[b"\x00\x53\x75\xb0", &sized(body)[..]].concat())
}

/// The bytes after their length.
pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

impl StreamClient {
    pub fn connect(address: impl ToSocketAddrs, stream: &str) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let mut client = Self { socket, stream: stream.into(), published: 0 };
        client.request(PEER_PROPERTIES, &[0; 4])?;
        client.request(SASL_HANDSHAKE, &[])?;
        client.request(SASL_AUTHENTICATE, &[string("PLAIN"), sized(b"\0guest\0guest")].concat())?;
        let tune = client.receive(TUNE)?;
        client.send(TUNE, &[&tune[..4], &[0; 4]].concat())?;
        client.request(OPEN, &string("/"))?;
        client
            .request(DECLARE_PUBLISHER, &[vec![PUBLISHER], string(""), string(stream)].concat())?;
        Ok(client)
    }

    /// Publishes entries in one frame, and waits for the broker to confirm them.
    pub fn publish(&mut self, entries: &[Vec<u8>]) -> Result<()> {
        let mut fields = [&[PUBLISHER][..], &(entries.len() as u32).to_be_bytes()].concat();
        for entry in entries {
            self.published += 1;
            fields.extend(self.published.to_be_bytes());
            fields.extend(entry);
        }
        self.send(PUBLISH, &fields)?;
        let mut confirmed = 0;
        while confirmed < entries.len() {
            confirmed += (self.receive(PUBLISH_CONFIRM)?.len() - 5) / size_of::<u64>();
        }
        Ok(())
    }

    pub fn stored_offset(&mut self, name: &str) -> Option<u64> {
        let answer = self.request(QUERY_OFFSET, &[string(name), string(&self.stream)].concat());
        answer.ok()?.try_into().ok().map(u64::from_be_bytes)
    }

    pub fn store_offset(&mut self, name: &str, offset: u64) -> Result<()> {
        let fields = [string(name), string(&self.stream), offset.to_be_bytes().into()].concat();
        self.send(STORE_OFFSET, &fields)?;
        self.stored_offset(name).map(drop).ok_or_else(|| Error::other("the offset is not stored"))
    }

    /// The answer's fields after the correlation id and the response code.
    fn request(&mut self, command: u16, fields: &[u8]) -> Result<Vec<u8>> {
        self.send(command, &[&[0; 4], fields].concat())?;
        match self.receive(command | 0x8000)?[4..].strip_prefix(&OK) {
            Some(rest) => Ok(rest.into()),
            None => Err(Error::other(format!("the broker refused the command {command}"))),
        }
    }

    fn send(&mut self, command: u16, fields: &[u8]) -> Result<()> {
        self.socket.write_all(&sized(&[&command.to_be_bytes(), &[0, 1], fields].concat()))
    }

    fn receive(&mut self, key: u16) -> Result<Vec<u8>> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.socket.read_exact(&mut frame)?;
        match frame.starts_with(&key.to_be_bytes()) {
            true => Ok(frame.split_off(4)),
            false => Err(Error::other(format!("expected the frame {key}, and got {frame:?}"))),
        }
    }
}

impl Drop for StreamClient {
    fn drop(&mut self) {
        let _ = self.request(CLOSE, &[OK.into(), string("")].concat());
    }
}
