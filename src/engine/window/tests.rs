use super::*;
use crate::{Source, config::SourceConfig};

const FULL: Load = Load {
    unsettled: 0,
    is_full: true,
    is_decided: true,
    starves_sinks: false,
    is_failing: false,
    is_stuck: false,
};

fn started(prefetch_count: Option<u16>, kind: QueueKind, resizing: Resizing) -> Window {
    let config = SourceConfig::from_yaml("connection_string: amqp://unused").unwrap();
    let source = Source::new("source", SourceConfig { prefetch_count, ..config }).unwrap();
    let mut window = Window::new(&source.parts, Budget::new(64 << 20), Instant::now());
    window.start(kind, resizing, Instant::now());
    window
}

fn quorum(configured: Option<u16>) -> Window {
    started(configured, QueueKind::Quorum, Resizing::OnlyWhenFull)
}

/// The window's size after each of six rounds of messages of this size.
fn rounds(window: &mut Window, bytes: usize, load: Load) -> [u16; 6] {
    [(); 6].map(|()| {
        (0..window.messages()).for_each(|_| window.observe(bytes));
        window.note_settled(window.messages().into());
        window.poll(load, Instant::now());
        window.messages()
    })
}

#[test]
fn a_window_that_spends_deliveries_grows_only_as_messages_are_settled() {
    let mut window = quorum(None);
    assert_eq!((window.poll(FULL, Instant::now()), window.messages()), (None, 32));
    assert_eq!(rounds(&mut window, 300, FULL), [128, 512, 1000, 1000, 1000, 1000]);
    window.start(QueueKind::Quorum, Resizing::OnlyWhenFull, Instant::now());
    assert_eq!(window.messages(), 32, "each connection starts small");
}

#[test]
fn it_grows_past_the_standard_size_only_for_sinks_that_wait_and_within_the_bytes() {
    let waiting = Load { starves_sinks: true, ..FULL };
    let classic = || started(None, QueueKind::Classic, Resizing::BestWhenFull);
    assert_eq!(rounds(&mut classic(), 300, waiting), [2000, 4000, 8000, 16_000, 16_000, 16_000]);
    assert_eq!(rounds(&mut classic(), 8192, waiting)[5], 4000);
    assert_eq!(rounds(&mut quorum(None), 300, waiting)[5], 2000);
    assert_eq!(rounds(&mut quorum(None), 128 << 10, waiting)[5], 256);
}

#[test]
fn it_shrinks_for_large_messages_and_grows_back() {
    let mut window = started(None, QueueKind::Classic, Resizing::BestWhenFull);
    assert_eq!(rounds(&mut window, 1 << 20, Load::default())[0], 32);
    (0..3000).for_each(|_| window.observe(300));
    assert_eq!(rounds(&mut window, 300, FULL)[5], 1000);
}

#[test]
fn a_quorum_queue_changes_only_with_nothing_on_its_way() {
    let (mut window, now) = (quorum(None), Instant::now());
    window.note_settled(32);
    assert_eq!(window.poll(Load::default(), now), None);
    assert_eq!(window.holds_until(), Some(now + MAX_HOLD));
    assert_eq!(window.poll(Load::default(), now + MAX_HOLD), None);
    assert_eq!(window.holds_until(), None, "acknowledgements never wait for longer");
    assert_eq!(rounds(&mut window, 8 << 20, Load::default()), [32; 6]);
    assert_eq!(window.poll(FULL, now), Some(4));
}

#[test]
fn a_configured_window_changes_only_to_get_past_failing_messages() {
    let stuck = |window: &mut Window, unsettled| {
        window.poll(Load { unsettled, is_failing: true, is_stuck: true, ..FULL }, Instant::now())
    };
    assert_eq!(rounds(&mut quorum(Some(500)), 1 << 20, FULL), [500; 6]);
    let mut window = quorum(Some(1));
    assert_eq!(
        [1, 2, 3000, 15_000, 16_000].map(|held| stuck(&mut window, held)),
        [Some(1), Some(2), Some(2000), Some(1000), None]
    );
    assert_eq!(rounds(&mut window, 300, Load { is_failing: true, ..FULL }), [1000; 6]);
    assert_eq!(rounds(&mut window, 300, FULL), [1; 6]);
    assert_eq!(stuck(&mut started(Some(4), QueueKind::Quorum, Resizing::Freely), 4), Some(8));
}
