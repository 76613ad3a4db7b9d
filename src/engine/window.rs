//! The prefetch window. The broker counts only messages, so an automatic one follows their size.

/// Enough to keep a broker busy.
const MAX_AUTOMATIC: u16 = 1000;

/// One message being worked on, and one on its way.
const MIN_AUTOMATIC: u16 = 2;

#[derive(Clone, Debug)]
pub(super) struct Window {
    messages: u16,
    /// The bytes that an automatic window should hold.
    budget: Option<usize>,
    sample_messages: usize,
    sample_bytes: usize,
}

impl Window {
    pub(super) fn new(prefetch_count: Option<u16>, budget: usize) -> Self {
        Self {
            messages: prefetch_count.unwrap_or(MAX_AUTOMATIC),
            budget: prefetch_count.is_none().then_some(budget),
            sample_messages: 0,
            sample_bytes: 0,
        }
    }

    pub(super) fn messages(&self) -> u16 {
        self.messages
    }

    /// Notes a delivery of this size. Returns whether the window has changed.
    pub(super) fn observe(&mut self, bytes: usize) -> bool {
        let Some(budget) = self.budget else {
            return false;
        };
        self.sample_messages += 1;
        self.sample_bytes += bytes;
        if self.sample_bytes < budget / 2 && self.sample_messages < usize::from(MAX_AUTOMATIC) {
            return false;
        }
        let mean = (self.sample_bytes / self.sample_messages).max(1);
        (self.sample_messages, self.sample_bytes) = (0, 0);
        let fitting = (budget / mean).clamp(MIN_AUTOMATIC.into(), MAX_AUTOMATIC.into()) as u16;
        // A change costs a new subscription, so only a large one is made.
        let is_far_off = fitting * 2 <= self.messages || fitting >= self.messages * 2;
        if is_far_off {
            self.messages = fitting;
        }
        is_far_off
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(window: &mut Window, messages: usize, bytes: usize) -> u16 {
        (0..messages).for_each(|_| _ = window.observe(bytes));
        window.messages()
    }

    #[test]
    fn an_automatic_window_shrinks_for_large_messages_and_grows_back() {
        let mut window = Window::new(None, 64 << 20);
        assert_eq!(after(&mut window, 5000, 10_000), 1000);
        assert!((32..128).contains(&after(&mut window, 100, 1 << 20)));
        assert!((8..32).contains(&after(&mut window, 100, 4 << 20)));
        assert_eq!(after(&mut window, 2000, 300), 1000);
    }

    #[test]
    fn a_configured_window_never_changes() {
        assert_eq!(after(&mut Window::new(Some(500), 64 << 20), 100, 1 << 20), 500);
    }
}
