//! Which sinks get an event.

mod route;
mod topic;

use amqp_source_codecs::event::{Event, Signal};
pub(crate) use route::Route;
pub use topic::TopicPattern;

/// A stream of a source's events that a sink can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    /// Everything but refused events.
    All,
    Signal(Signal),
    /// If no sink takes this, undecodable input is among the logs.
    Undecodable,
    Refused,
    Unmatched,
    Route(usize),
}

impl Output {
    const BUILT_IN: [(&str, Self); 6] = [
        ("logs", Self::Signal(Signal::Logs)),
        ("metrics", Self::Signal(Signal::Metrics)),
        ("traces", Self::Signal(Signal::Traces)),
        ("undecodable", Self::Undecodable),
        ("refused", Self::Refused),
        ("unmatched", Self::Unmatched),
    ];

    /// Every output of the source with this name and these routes, as `inputs` names it.
    pub(crate) fn of_source(source: &str, routes: &[Route]) -> Vec<(String, Self)> {
        let routes = routes
            .iter()
            .enumerate()
            .map(|(index, route)| (route.name.as_str(), Self::Route(index)));
        let named = Self::BUILT_IN.into_iter().chain(routes);
        let named = named.map(|(name, output)| (format!("{source}.{name}"), output));
        [(source.into(), Self::All)].into_iter().chain(named).collect()
    }
}

/// The routes of one source, and the outputs that each of its sinks takes.
#[derive(Debug)]
pub(crate) struct Router {
    routes: Vec<Route>,
    sinks: Vec<Vec<Output>>,
    undecodable_apart: bool,
    /// Whether any sink's inputs depend on the routes.
    uses_routes: bool,
}

/// The events of a batch that one sink takes.
#[derive(Debug)]
pub(crate) enum Taken {
    All,
    /// Those at these ascending indices.
    Only(Vec<usize>),
}

impl Router {
    pub(crate) fn new(routes: Vec<Route>, sinks: Vec<Vec<Output>>) -> Self {
        let undecodable_apart = sinks.iter().flatten().any(|output| *output == Output::Undecodable);
        let uses_routes = sinks
            .iter()
            .flatten()
            .any(|output| matches!(output, Output::Route(_) | Output::Unmatched));
        Self { routes, sinks, undecodable_apart, uses_routes }
    }

    pub(crate) fn takes(&self, sink: usize, output: Output) -> bool {
        self.sinks[sink].contains(&output)
    }

    /// Says which of `events`, which no sink has refused, each sink takes.
    pub(crate) fn route(&self, events: &[Event]) -> Vec<Taken> {
        let taken = |sink| match self.takes(sink, Output::All) {
            true => Taken::All,
            false => Taken::Only(Vec::new()),
        };
        let mut taken: Vec<_> = (0..self.sinks.len()).map(taken).collect();
        if taken.iter().all(|taken| matches!(taken, Taken::All)) {
            return taken;
        }
        let mut carrying = Vec::new();
        for (index, event) in events.iter().enumerate() {
            self.find_outputs(event, &mut carrying);
            for (taken, inputs) in taken.iter_mut().zip(&self.sinks) {
                if let Taken::Only(indices) = taken
                    && inputs.iter().any(|input| carrying.contains(input))
                {
                    indices.push(index);
                }
            }
        }
        taken
    }

    /// Sets `outputs` to those that carry `event`. Each route is evaluated once.
    fn find_outputs(&self, event: &Event, outputs: &mut Vec<Output>) {
        outputs.clear();
        if self.uses_routes {
            let matching = self.routes.iter().enumerate().filter(|(_, route)| route.matches(event));
            outputs.extend(matching.map(|(index, _)| Output::Route(index)));
            if outputs.is_empty() {
                outputs.push(Output::Unmatched);
            }
        }
        let is_apart = self.undecodable_apart && event.decode_error().is_some();
        outputs.push(if is_apart { Output::Undecodable } else { Output::Signal(event.signal()) });
    }

    /// The outputs that need a sink before every event is sure to reach one.
    pub(crate) fn gaps(&self, signals: &[Signal], emits_undecodable: bool) -> Vec<Output> {
        let is_free = |output: &Output| !self.sinks.iter().flatten().any(|taken| taken == output);
        let by_route = (0..self.routes.len()).map(Output::Route).chain([Output::Unmatched]);
        let by_route: Vec<_> = by_route.filter(is_free).collect();
        let mut by_signal: Vec<_> = signals.iter().copied().map(Output::Signal).collect();
        if emits_undecodable
            && !signals.contains(&Signal::Logs)
            && is_free(&Output::Signal(Signal::Logs))
        {
            by_signal.push(Output::Undecodable);
        }
        by_signal.retain(is_free);

        if !is_free(&Output::All) || by_route.is_empty() || by_signal.is_empty() {
            Vec::new()
        } else if !self.routes.is_empty() {
            by_route
        } else if self.sinks.is_empty() {
            vec![Output::All]
        } else {
            by_signal
        }
    }
}
