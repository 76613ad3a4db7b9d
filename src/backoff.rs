use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// Exponential backoff up to a cap. Each wait is jittered, so that processes do not all retry at
/// once.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    next: Duration,
    cap: Duration,
}

impl Backoff {
    pub(crate) fn new(cap: Duration) -> Self {
        Self { next: FIRST, cap }
    }

    pub(crate) fn next(&mut self) -> Duration {
        let wait = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = self.cap.min(self.next * 2);
        wait
    }

    pub(crate) fn reset(&mut self) {
        self.next = FIRST;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_and_start_over() {
        let mut backoff = Backoff::new(Duration::from_secs(1));
        for most in [100, 200, 400, 800, 1000, 1000] {
            assert!((most / 2..=most).contains(&backoff.next().as_millis()));
        }
        backoff.reset();
        assert!(backoff.next() <= FIRST);
    }
}
