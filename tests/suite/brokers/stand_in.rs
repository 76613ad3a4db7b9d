//! Just enough of an AMQP 0-9-1 broker to show how the source treats one that is not RabbitMQ.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use amq_protocol::{
    frame::{AMQPContentHeader, AMQPFrame, gen_frame, parse_frame},
    protocol::{
        AMQPClass::{self, Basic, Channel, Connection, Queue},
        basic, channel, connection, queue,
    },
    types::AMQPValue,
};
use serde_json::{Value, json};

use crate::support::{merged, table};

/// Returns the answer to a request, or `None` for the ordinary one.
type Habits = dyn Fn(&AMQPClass) -> Option<AMQPClass> + Send + Sync;

pub struct StandIn {
    port: u16,
    requests: Arc<Mutex<Vec<AMQPClass>>>,
}

impl StandIn {
    pub fn start(
        properties: Value,
        habits: impl Fn(&AMQPClass) -> Option<AMQPClass> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        let habits = Arc::new(move |request: &AMQPClass| {
            seen.lock().unwrap().push(request.clone());
            habits(request)
        });
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (properties, habits) = (properties.clone(), habits.clone());
                thread::spawn(move || serve(client, &properties, &*habits));
            }
        });
        Self { port, requests }
    }

    pub fn source(&self, settings: Value) -> Value {
        let url = format!("amqp://127.0.0.1:{}", self.port);
        merged(json!({"type": "amqp", "connection_string": url}), settings)
    }

    pub fn requests(&self) -> Vec<AMQPClass> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn close_channel(reply_code: u16, text: &str) -> AMQPClass {
    let close = channel::Close { reply_code, reply_text: text.into(), ..Default::default() };
    Channel(channel::AMQPMethod::Close(close))
}

pub fn close_connection(reply_code: u16, text: &str) -> AMQPClass {
    let close = connection::Close { reply_code, reply_text: text.into(), ..Default::default() };
    Connection(connection::AMQPMethod::Close(close))
}

pub fn found_queue(request: &queue::Declare, consumer_count: u32) -> AMQPClass {
    let found = queue::DeclareOk { queue: request.queue.clone(), message_count: 0, consumer_count };
    Queue(queue::AMQPMethod::DeclareOk(found))
}

fn serve(mut client: TcpStream, properties: &Value, habits: &Habits) -> io::Result<()> {
    client.read_exact(&mut [0; 8])?;
    let start = connection::Start {
        version_major: 0,
        version_minor: 9,
        server_properties: table(properties),
        mechanisms: "PLAIN".into(),
        locales: "en_US".into(),
    };
    send(&mut client, 0, Connection(connection::AMQPMethod::Start(start)))?;
    let mut is_paused = false;
    loop {
        let mut frame = vec![0; 7];
        client.read_exact(&mut frame)?;
        frame.resize(8 + u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize, 0);
        client.read_exact(&mut frame[7..])?;
        if let Ok((_, AMQPFrame::Method(channel, request))) = parse_frame(&*frame)
            && let Some(answer) = habits(&request).or_else(|| ordinary_answer(&request))
        {
            let gets_messages =
                matches!(answer, Basic(basic::AMQPMethod::ConsumeOk(_))) && !is_paused;
            is_paused |= matches!(request, Channel(channel::AMQPMethod::Flow(_)));
            send(&mut client, if matches!(answer, Connection(_)) { 0 } else { channel }, answer)?;
            if let Basic(basic::AMQPMethod::Consume(consume)) = &request
                && gets_messages
            {
                deliver(&mut client, channel, consume)?;
            }
        }
    }
}

/// The queue `bad` has one message, which is not JSON. The queue `log` is a stream with the
/// offsets 1 to 5.
fn deliver(client: &mut TcpStream, channel: u16, consume: &basic::Consume) -> io::Result<()> {
    let start = consume.arguments.inner().get("x-stream-offset");
    let offsets = match (consume.queue.as_str(), start) {
        ("bad", _) => 1..2,
        ("log", Some(AMQPValue::LongLongInt(offset))) => *offset.max(&1)..6,
        ("log", Some(AMQPValue::LongString(name))) if name.to_string() != "next" => 1..6,
        _ => 0..0,
    };
    for (offset, delivery_tag) in offsets.zip(1..) {
        let consumer_tag = consume.consumer_tag.clone();
        let method = basic::Deliver { consumer_tag, delivery_tag, ..Default::default() };
        send(client, channel, Basic(basic::AMQPMethod::Deliver(method)))?;
        let body = if consume.queue.as_str() == "bad" {
            "{".into()
        } else {
            json!({"n": offset}).to_string()
        };
        let headers = table(&json!({"x-stream-offset": offset}));
        let properties = basic::AMQPProperties::default().with_headers(headers);
        let header = AMQPContentHeader { class_id: 60, body_size: body.len() as u64, properties };
        write(client, &AMQPFrame::Header(channel, header))?;
        write(client, &AMQPFrame::Body(channel, body.into()))?;
    }
    Ok(())
}

fn send(client: &mut TcpStream, channel: u16, method: AMQPClass) -> io::Result<()> {
    write(client, &AMQPFrame::Method(channel, method))
}

fn write(client: &mut TcpStream, frame: &AMQPFrame) -> io::Result<()> {
    let frame = gen_frame(frame)(Vec::new().into()).unwrap();
    client.write_all(&frame.into_inner().0)
}

fn ordinary_answer(request: &AMQPClass) -> Option<AMQPClass> {
    use basic::AMQPMethod as B;
    use channel::AMQPMethod as Ch;
    use connection::AMQPMethod as Co;
    use queue::AMQPMethod as Q;
    Some(match request {
        Connection(Co::StartOk(_)) => Connection(Co::Tune(connection::Tune {
            channel_max: 8,
            frame_max: 1 << 17,
            heartbeat: 0,
        })),
        Connection(Co::Open(_)) => Connection(Co::OpenOk(Default::default())),
        Connection(Co::Close(_)) => Connection(Co::CloseOk(Default::default())),
        Channel(Ch::Open(_)) => Channel(Ch::OpenOk(Default::default())),
        Channel(Ch::Flow(flow)) => Channel(Ch::FlowOk(channel::FlowOk { active: flow.active })),
        Channel(Ch::Close(_)) => Channel(Ch::CloseOk(Default::default())),
        Queue(Q::Declare(declare)) => found_queue(declare, 1),
        Queue(Q::Bind(_)) => Queue(Q::BindOk(Default::default())),
        Queue(Q::Unbind(_)) => Queue(Q::UnbindOk(Default::default())),
        Queue(Q::Delete(_)) => Queue(Q::DeleteOk(Default::default())),
        Basic(B::Qos(_)) => Basic(B::QosOk(Default::default())),
        Basic(B::Consume(consume)) => {
            Basic(B::ConsumeOk(basic::ConsumeOk { consumer_tag: consume.consumer_tag.clone() }))
        }
        Basic(B::Cancel(cancel)) => {
            Basic(B::CancelOk(basic::CancelOk { consumer_tag: cancel.consumer_tag.clone() }))
        }
        _ => return None,
    })
}
