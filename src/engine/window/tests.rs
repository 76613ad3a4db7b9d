use super::*;

const FULL: Load = Load {
    is_full: true,
    is_decided: true,
    sinks_are_waiting: false,
    unsettled: 0,
    stuck_for: None,
};

fn started(configured: Option<u16>, kind: QueueKind, resizing: Resizing) -> Window {
    let mut window = Window::new(configured, 32 << 20, Instant::now());
    window.start(kind, resizing, Instant::now());
    window
}

fn quorum(configured: Option<u16>) -> Window {
    started(configured, QueueKind::Other, Resizing::OnlyWhenFull)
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
    window.start(QueueKind::Other, Resizing::OnlyWhenFull, Instant::now());
    assert_eq!(window.messages(), 32, "each connection starts small");
}

#[test]
fn it_grows_past_the_standard_size_only_for_sinks_that_wait_and_within_the_bytes() {
    let waiting = Load { sinks_are_waiting: true, ..FULL };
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
    let widened = |window: &mut Window, unsettled, stuck_for| {
        window.poll(Load { unsettled, stuck_for: Some(stuck_for), ..FULL }, Instant::now())
    };
    assert_eq!(rounds(&mut quorum(Some(500)), 1 << 20, FULL), [500; 6]);
    assert_eq!(widened(&mut quorum(Some(500)), 500, Duration::ZERO), None);
    assert_eq!(widened(&mut quorum(Some(500)), 500, LONG_STUCK), Some(1000));
    assert_eq!(widened(&mut quorum(Some(500)), 2000, LONG_STUCK), None);
    let mut window = quorum(Some(1));
    assert_eq!(
        [1, 4, 16, 32].map(|held| widened(&mut window, held, Duration::ZERO)),
        [Some(3), Some(12), Some(16), None]
    );
    assert_eq!(rounds(&mut window, 300, FULL), [1; 6]);
}
