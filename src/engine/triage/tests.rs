//! Triage against sinks that follow a rule, on a simulated clock.

use std::sync::Arc;

use amqp_source_codecs::event::{Event, Log};

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Accept,
    Fail,
    Refuse,
}

#[derive(Default)]
struct Run {
    stored: Vec<u64>,
    blamed: Vec<u64>,
    requests: usize,
    seconds: u64,
}

/// Offers `count` events in parcels of `size`, until each is stored or blamed. The sink gets the
/// events' numbers and the time since the start, and takes a millisecond to answer.
fn run(count: u64, size: u64, mut sink: impl FnMut(&[u64], Duration) -> Answer) -> Run {
    let (mut triage, mut run, start) = (Triage::new(true), Run::default(), Instant::now());
    let (mut now, mut next) = (start, 0);
    let event = Event::new(Log::from_message("text"), Arc::default());
    while next < count || !triage.is_empty() {
        assert!(now < start + Duration::from_secs(3600), "it has stalled");
        triage.advance(now);
        if next < count && triage.has_room() {
            let tags = Vec::from_iter(next..count.min(next + size));
            triage.push(Parcel::new(vec![event.clone(); tags.len()], tags, next, now));
            next += size;
        }
        let Some(parcel) = triage.pop(now) else {
            now = triage.deadline(now).unwrap_or(now);
            continue;
        };
        (now, run.requests) = (now + Duration::from_millis(1), run.requests + 1);
        triage.answered(&parcel);
        match sink(&parcel.tags, now - start) {
            Answer::Accept => {
                triage.accepted(&parcel, now);
                run.stored.extend(parcel.tags);
            }
            Answer::Refuse => {
                run.blamed.extend(triage.refused(parcel).into_iter().flat_map(|p| p.tags))
            }
            Answer::Fail => {
                if let Outcome::Blamed(parcel) = triage.failed(parcel, Duration::ZERO, now) {
                    run.blamed.extend(parcel.tags);
                }
            }
        }
    }
    assert_eq!((run.stored.len() + run.blamed.len()) as u64, count);
    run.blamed.sort_unstable();
    Run { seconds: (now - start).as_secs(), ..run }
}

fn failing(answer: Answer, is_bad: impl Fn(u64) -> bool) -> impl FnMut(&[u64], Duration) -> Answer {
    move |numbers, _| if numbers.iter().any(|n| is_bad(*n)) { answer } else { Answer::Accept }
}

#[test]
fn one_bad_event_is_blamed_wherever_it_stands() {
    fastrand::seed(1);
    for answer in [Answer::Fail, Answer::Refuse] {
        for (count, size) in [(2, 1), (2, 2), (9, 4), (3000, 1), (3000, 1000)] {
            // The last event of the last parcel has nothing behind it, unless it shares a parcel.
            for bad in
                [0, count / 2, count - 1].into_iter().filter(|bad| size > 1 || *bad < count - 1)
            {
                if count % size == 1 && bad == count - 1 {
                    continue;
                }
                let run = run(count, size, failing(answer, |n| n == bad));
                assert_eq!(run.blamed, [bad], "{count} in parcels of {size}");
                assert!(run.seconds < 40, "{} s for {bad} of {count} by {size}", run.seconds);
            }
        }
    }
}

#[test]
fn many_bad_events_and_runs_of_them_take_no_good_one_along() {
    fastrand::seed(2);
    let rules: [fn(u64) -> bool; 3] = [|n| n % 10 == 3, |n| n < 100, |n| (700..1900).contains(&n)];
    for answer in [Answer::Fail, Answer::Refuse] {
        for is_bad in rules {
            let run = run(3000, 500, failing(answer, is_bad));
            assert_eq!(run.blamed, Vec::from_iter((0..3000).filter(|n| is_bad(*n))));
            assert!(run.seconds < 60, "it took {} s", run.seconds);
        }
    }
}

#[test]
fn a_sink_that_refuses_everything_does_not_get_a_request_for_each_event() {
    let run = run(10_000, 500, |_, _| Answer::Refuse);
    assert_eq!(run.blamed.len(), 10_000);
    assert!(run.requests < 150, "{} requests", run.requests);
}

#[test]
fn an_outage_blames_nothing_and_keeps_the_order() {
    fastrand::seed(3);
    for (size, seconds) in [(1, 7), (100, 7), (1000, 600)] {
        let is_down = |time: Duration| time.as_secs() < seconds;
        let run =
            run(3000, size, |_, time| if is_down(time) { Answer::Fail } else { Answer::Accept });
        assert_eq!(run.stored, Vec::from_iter(0..3000));
    }
}

#[test]
fn a_sink_that_comes_and_goes_or_fails_at_random_blames_nothing() {
    for seed in 0..20 {
        fastrand::seed(seed);
        let mut requests = 0;
        let flapping = run(3000, 100, |_, time| {
            requests += 1;
            let is_up = time.as_secs() % 40 >= 25 && requests % 7 != 0;
            if is_up { Answer::Accept } else { Answer::Fail }
        });
        let flaky =
            run(
                3000,
                100,
                |_, _| if fastrand::u8(..3) == 0 { Answer::Fail } else { Answer::Accept },
            );
        assert_eq!((flapping.blamed, flaky.blamed), (vec![], vec![]), "with the seed {seed}");
    }
}

#[test]
fn an_outage_that_begins_while_sifting_blames_only_the_bad_event() {
    fastrand::seed(4);
    let mut outage_at = None;
    let run = run(5000, 500, |numbers, time| {
        if numbers.contains(&2000) && !numbers.contains(&7) && numbers.len() > 1 {
            outage_at.get_or_insert(time);
        }
        let is_down = outage_at.is_some_and(|at| time < at + Duration::from_secs(120));
        if is_down || numbers.contains(&7) { Answer::Fail } else { Answer::Accept }
    });
    assert_eq!(run.blamed, [7]);
}

#[test]
fn one_lucky_request_in_an_outage_does_not_condemn_the_rest() {
    for (seed, lucky) in (0..5).flat_map(|seed| (7..12).map(move |lucky| (seed, lucky))) {
        fastrand::seed(seed);
        let mut requests = 0;
        let run = run(25, 25, |_, time| {
            requests += 1;
            if requests == lucky || time.as_secs() > 300 { Answer::Accept } else { Answer::Fail }
        });
        // If it took all but the last few, those cannot be told from bad events.
        assert!(run.blamed.iter().all(|n| *n >= 23), "{:?} with {seed} and {lucky}", run.blamed);
    }
}

#[test]
fn a_sink_that_takes_one_request_every_few_seconds_blames_nothing() {
    for seed in 0..10 {
        fastrand::seed(seed);
        let mut free_at = Duration::ZERO;
        let run = run(250, 25, |_, time| {
            if time < free_at {
                return Answer::Fail;
            }
            free_at = time + Duration::from_secs(2);
            Answer::Accept
        });
        assert_eq!(run.blamed, [0; 0], "with the seed {seed}");
    }
}

#[test]
fn good_events_after_a_long_run_of_bad_ones_are_stored() {
    fastrand::seed(5);
    assert_eq!(run(1120, 560, failing(Answer::Refuse, |n| n < 1100)).stored.len(), 20);
    assert_eq!(run(2500, 560, failing(Answer::Fail, |n| n < 1100)).stored.len(), 1400);
}
