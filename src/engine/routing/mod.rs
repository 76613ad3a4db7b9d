//! Which sinks and transforms get an event.

mod route;
mod transforms;

use amqp_source_codecs::event::{Event, Signal};
pub(crate) use route::Route;
pub(crate) use transforms::{Failure, Missing, Step, Transformed};

/// A stream of a source's events that a sink or a transform can take.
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
    /// The events that come out of the transform at this index in the router's steps.
    Transform(usize),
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

/// The routes and transforms of one source, and the outputs that each of its sinks takes.
#[derive(Debug)]
pub(crate) struct Router {
    routes: Vec<Route>,
    sinks: Vec<Vec<Output>>,
    /// The transforms, each placed after those that it takes events from.
    steps: Vec<Step>,
    undecodable_apart: bool,
    /// Whether any inputs depend on the routes.
    uses_routes: bool,
}

/// The events of a batch that one sink or transform takes.
#[derive(Debug)]
pub(crate) enum Taken {
    All,
    /// Those at these ascending indices.
    Only(Vec<usize>),
}

impl Taken {
    fn if_among(output: Output, inputs: &[Output]) -> Self {
        if inputs.contains(&output) { Self::All } else { Self::Only(Vec::new()) }
    }
}

impl Router {
    pub(crate) fn new(routes: Vec<Route>, sinks: Vec<Vec<Output>>, steps: Vec<Step>) -> Self {
        let router = Self { routes, sinks, steps, undecodable_apart: false, uses_routes: false };
        let undecodable_apart = router.inputs().any(|input| input == Output::Undecodable);
        let uses_routes =
            router.inputs().any(|input| matches!(input, Output::Route(_) | Output::Unmatched));
        Self { undecodable_apart, uses_routes, ..router }
    }

    /// Every output that a sink or a transform takes.
    fn inputs(&self) -> impl Iterator<Item = Output> {
        self.sinks.iter().chain(self.steps.iter().map(|step| &step.inputs)).flatten().copied()
    }

    pub(crate) fn takes(&self, sink: usize, output: Output) -> bool {
        self.sinks[sink].contains(&output)
    }

    /// Selects the events that each sink takes. `events` come from the transform at `step`, or else
    /// from the source itself, and none of them has been refused.
    pub(crate) fn route(&self, step: Option<usize>, events: &[Event]) -> Vec<Taken> {
        let takers = self.sinks.iter().map(Vec::as_slice);
        match step {
            None => self.share_out(events, takers),
            Some(step) => {
                takers.map(|inputs| Taken::if_among(Output::Transform(step), inputs)).collect()
            }
        }
    }

    /// Selects the source's own `events` for each of `takers`. A taker is the list of inputs of one
    /// sink or transform.
    fn share_out<'a>(
        &self,
        events: &[Event],
        takers: impl Iterator<Item = &'a [Output]> + Clone,
    ) -> Vec<Taken> {
        let mut taken: Vec<_> =
            takers.clone().map(|inputs| Taken::if_among(Output::All, inputs)).collect();
        let is_decided = |inputs: &[Output]| {
            inputs.contains(&Output::All)
                || inputs.iter().all(|input| matches!(input, Output::Transform(_)))
        };
        if takers.clone().all(is_decided) {
            return taken;
        }
        let mut carrying = Vec::new();
        for (index, event) in events.iter().enumerate() {
            self.find_outputs(event, &mut carrying);
            for (taken, inputs) in taken.iter_mut().zip(takers.clone()) {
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
        let is_free = |output: &Output| !self.inputs().any(|input| input == *output);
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
        } else if self.inputs().next().is_none() {
            vec![Output::All]
        } else {
            by_signal
        }
    }
}
