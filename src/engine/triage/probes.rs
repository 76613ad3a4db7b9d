//! Picks probes: single events that are sent ahead of a failing parcel, to see if the sink is up.

use std::collections::{HashSet, VecDeque};

use crate::sink::Parcel;

/// Takes up to two single events out of `waiting`: the last one, and one at random.
///
/// It prefers events whose signal differs from the first event's, since a receiver may reject a
/// whole signal.
pub(super) fn take(waiting: &mut VecDeque<Parcel>) -> VecDeque<Parcel> {
    let mut places = candidates(waiting);
    let signal_at = |&(parcel, event): &(usize, usize)| waiting[parcel].events[event].signal();
    let failing_signal = places.first().map(signal_at);
    let last = places.iter().rposition(|place| Some(signal_at(place)) != failing_signal);
    let Some(last) = last.or(places.len().checked_sub(1)) else { return VecDeque::new() };
    let mut chosen = vec![places.swap_remove(last)];
    chosen.extend(fastrand::choice(places));
    // Cutting a parcel moves what comes after it, so the later event is cut out first.
    chosen.sort_unstable();
    chosen.into_iter().rev().map(|(parcel, event)| cut_out(waiting, parcel, event)).collect()
}

/// The parcel and index of each event that may be sent out of order. A metric's point must not
/// overtake an earlier point of its series, unless there is nothing else to try.
fn candidates(waiting: &VecDeque<Parcel>) -> Vec<(usize, usize)> {
    let all = || {
        let parcels = waiting.iter().enumerate();
        parcels
            .flat_map(|(index, parcel)| (0..parcel.events.len()).map(move |event| (index, event)))
    };
    let mut seen = HashSet::new();
    let leads_its_series = |&(parcel, event): &(usize, usize)| {
        waiting[parcel].events[event].series().is_none_or(|series| seen.insert(series))
    };
    let leading: Vec<_> = all().filter(leads_its_series).collect();
    match (leading.len(), &waiting[0]) {
        (2.., _) => leading,
        // The first point has yet to be tried alone.
        (_, first) if first.events.len() > 1 => leading,
        // The first event has just failed alone, so trying it again would show nothing.
        _ => all().skip(1).collect(),
    }
}

fn cut_out(waiting: &mut VecDeque<Parcel>, index: usize, event: usize) -> Parcel {
    let parcel = waiting.remove(index).expect("the index is that of a waiting parcel");
    if parcel.events.len() == 1 {
        return parcel.into_probe();
    }
    for rest in [event + 1..parcel.events.len(), 0..event] {
        if !rest.is_empty() {
            waiting.insert(index, parcel.part(rest));
        }
    }
    parcel.part(event..event + 1).into_probe()
}
