//! Threads for the runs that a caller may have to stop waiting for. VRL looks at the time only
//! between calls, so this is what bounds a call whose cost no check foresaw.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use cpu_time::ProcessTime;
use parking_lot::Mutex;

/// The most threads of one program. A call that was given up on keeps its thread until it ends.
const MAX_THREADS: usize = 256;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How many threads of all programs are at work, and so share the process's CPU time.
static BUSY: AtomicU32 = AtomicU32::new(0);

/// More threads than this are not allowed for, or each slow call would be waited for longer.
const MAX_SHARERS: u32 = 4;

type Job = Box<dyn FnOnce() + Send>;

/// The idle threads of one program, which end when this is dropped.
#[derive(Debug, Default)]
pub(super) struct Workers {
    idle: Mutex<Vec<mpsc::Sender<Job>>>,
    /// Each thread has a clone.
    threads: Arc<()>,
}

impl Workers {
    /// Runs `work` on another thread. Returns `None` once that thread's share of the process's CPU
    /// time has passed `limit`, since only a thread itself can read its own clock.
    pub(super) fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Option<T>> {
        let idle = || self.idle.lock();
        let (worker, (finish, finished)) = (idle().pop(), mpsc::channel());
        let worker = worker.map_or_else(|| self.start(), Ok)?;
        let _ = worker.send(Box::new(move || drop(finish.send(work()))));
        let (mut used, mut last) = (Duration::ZERO, None);
        while used <= limit {
            match finished.recv_timeout(POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                result => return Ok(result.ok().inspect(|_| idle().push(worker))),
            }
            if let Some((wall, cpu)) = last.replace((Instant::now(), ProcessTime::now())) {
                used +=
                    wall.elapsed().min(cpu.elapsed() / BUSY.load(Relaxed).clamp(1, MAX_SHARERS));
            }
        }
        Ok(None)
    }

    fn start(&self) -> io::Result<mpsc::Sender<Job>> {
        if Arc::strong_count(&self.threads) > MAX_THREADS {
            return Err(io::Error::other(
                "too many earlier calls of the program are still running",
            ));
        }
        let ((sender, jobs), counted) = (mpsc::channel::<Job>(), self.threads.clone());
        thread::Builder::new().name("vrl".into()).spawn(move || {
            for job in jobs {
                BUSY.fetch_add(1, Relaxed);
                job();
                BUSY.fetch_sub(1, Relaxed);
            }
            drop(counted);
        })?;
        Ok(sender)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_lasts_and_calls_that_are_given_up_on_hold_up_no_other() {
        let (workers, stop) = (Workers::default(), Arc::new(std::sync::OnceLock::<()>::new()));
        for stop in vec![stop.clone(); 8] {
            assert!(workers.run(Duration::ZERO, move || *stop.wait()).unwrap().is_none());
        }
        let thread = || workers.run(Duration::MAX, || thread::current().id()).unwrap().unwrap();
        assert_eq!(thread(), thread());
        stop.set(()).unwrap();
    }
}
