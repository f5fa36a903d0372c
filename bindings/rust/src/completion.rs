//! Queued work as a future, for any async runtime.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::Result;

/// The outcome of the work that an event, stream or execution stood for when this was made.
///
/// Dropping it cancels nothing.
#[derive(Debug)]
#[must_use = "it does nothing unless it is awaited"]
pub struct Completion(Arc<Mutex<State>>);

#[derive(Debug)]
enum State {
    Pending(Option<Waker>),
    Done(Result<()>),
}

/// The other end of a [`Completion`], for a callback to hold.
pub(crate) struct Signal(Arc<Mutex<State>>);

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Signal {
    pub(crate) fn send(self, outcome: Result<()>) {
        let before = mem::replace(&mut *lock(&self.0), State::Done(outcome));
        // Outside the lock: a waker may poll at once.
        if let State::Pending(Some(waker)) = before {
            waker.wake();
        }
    }
}

impl Completion {
    /// `subscribe` is called unless `query` has settled the outcome.
    pub(crate) fn new(query: Result<bool>, subscribe: impl FnOnce(Signal) -> Result<()>) -> Self {
        let state = Arc::new(Mutex::new(State::Pending(None)));
        let settled = match query {
            Ok(false) => subscribe(Signal(state.clone())).err().map(Err),
            done_or_failed => Some(done_or_failed.map(drop)),
        };
        if let Some(outcome) = settled {
            *lock(&state) = State::Done(outcome);
        }
        Self(state)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        // Wakers are cloned and dropped outside the lock, since that runs foreign code.
        let mut waker = Some(context.waker().clone());
        let mut state = lock(&self.0);
        match &mut *state {
            State::Done(outcome) => Poll::Ready(outcome.clone()),
            State::Pending(registered) => {
                mem::swap(registered, &mut waker);
                Poll::Pending
            }
        }
    }
}

/// Lets a type with `query` and `add_callback` be awaited, by value and by reference.
macro_rules! awaitable {
    ($type:ty) => {
        impl IntoFuture for &$type {
            type Output = Result<()>;
            type IntoFuture = Completion;

            fn into_future(self) -> Completion {
                Completion::new(self.query(), |signal| {
                    self.add_callback(|outcome| signal.send(outcome))
                })
            }
        }

        impl IntoFuture for $type {
            type Output = Result<()>;
            type IntoFuture = Completion;

            fn into_future(self) -> Completion {
                (&self).into_future()
            }
        }
    };
}
