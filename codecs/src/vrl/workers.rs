//! Threads for the runs that a caller may have to stop waiting for. VRL looks at the time only
//! between calls, so this is what bounds a call whose cost no check foresaw.

use std::{
    io,
    num::NonZero,
    sync::{Arc, Mutex, OnceLock, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use cpu_time::ProcessTime;

/// There are this many more threads than cores, for calls that were given up on and still run.
const SPARE_THREADS: usize = 2;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

type Job = Box<dyn FnOnce() + Send>;

/// The threads of one program. They start at the first use, and end when this is dropped.
#[derive(Debug, Default)]
pub(super) struct Workers(OnceLock<mpsc::Sender<Job>>);

impl Workers {
    /// Waits for a free thread, and runs `work` there. Returns `None` once that has surely used
    /// `limit`, since the wall clock and the process's CPU time have both passed it.
    pub(super) fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Option<T>> {
        let ((begin, begun), (finish, finished)) = (mpsc::channel(), mpsc::channel());
        let job = Box::new(move || {
            let _ = begin.send(());
            let _ = finish.send(work());
        });
        self.0
            .get_or_init(start)
            .send(job)
            .map_err(|_| io::Error::other("no thread could start"))?;
        let mut since = None;
        loop {
            match finished.recv_timeout(POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                result => return Ok(result.ok()),
            }
            since = since
                .or_else(|| begun.try_recv().ok().map(|()| (Instant::now(), ProcessTime::now())));
            if since.is_some_and(|(wall, cpu)| wall.elapsed().min(cpu.elapsed()) > limit) {
                return Ok(None);
            }
        }
    }
}

fn start() -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) + SPARE_THREADS {
        let jobs = jobs.clone();
        let next = move || jobs.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        let _ = thread::Builder::new()
            .name("vrl".into())
            .spawn(|| std::iter::from_fn(next).for_each(|job| job()));
    }
    sender
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_are_given_up_on_only_delay_the_next() {
        let (workers, stop) = (Workers::default(), Arc::new(OnceLock::new()));
        for _ in 0..thread::available_parallelism().unwrap().get() + SPARE_THREADS {
            let stop = stop.clone();
            assert!(workers.run(Duration::ZERO, move || *stop.wait()).unwrap().is_none());
        }
        thread::spawn(move || (thread::sleep(4 * POLL_INTERVAL), stop.set(())));
        assert_eq!(workers.run(POLL_INTERVAL, || 7).unwrap(), Some(7));
    }
}
