//! Queued work as a future, for any async runtime.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::Result;
use crate::call::lock;
use crate::unheard::Unheard;

/// The outcome of the work that an event, stream or execution stood for when this was made.
///
/// Dropping it cancels nothing, and a failure that nobody is given is still printed.
#[derive(Debug)]
#[must_use = "it does nothing unless it is awaited"]
pub struct Completion(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    unheard: Arc<Unheard>,
}

#[derive(Debug)]
enum State {
    Pending(Option<Waker>),
    Done(Result<()>),
}

/// The other end of a [`Completion`], for a callback to hold.
pub(crate) struct Signal(Arc<Shared>);

impl Signal {
    pub(crate) fn send(self, outcome: Result<()>) {
        let done = State::Done(self.0.unheard.keep(outcome));
        let before = mem::replace(&mut *lock(&self.0.state), done);
        // Whoever is woken may exit, and by then an unheard failure must be printed.
        drop(self);
        // Outside the lock: a waker may poll at once.
        if let State::Pending(Some(waker)) = before {
            waker.wake();
        }
    }
}

impl Completion {
    /// `subscribe` is called unless `query` has settled the outcome.
    pub(crate) fn new(
        unheard: Arc<Unheard>,
        query: Result<bool>,
        subscribe: impl FnOnce(Signal) -> Result<()>,
    ) -> Self {
        let shared = Arc::new(Shared { state: Mutex::new(State::Pending(None)), unheard });
        let settled = match query {
            Ok(false) => subscribe(Signal(shared.clone())).err().map(Err),
            done_or_failed => Some(done_or_failed.map(drop)),
        };
        if let Some(outcome) = settled {
            Signal(shared.clone()).send(outcome);
        }
        Self(shared)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        // Wakers are cloned and dropped outside the lock, since that runs foreign code.
        let mut waker = Some(context.waker().clone());
        let mut state = lock(&self.0.state);
        match &mut *state {
            State::Done(outcome) => Poll::Ready(self.0.unheard.give(outcome.clone())),
            State::Pending(registered) => {
                mem::swap(registered, &mut waker);
                Poll::Pending
            }
        }
    }
}

/// Lets a type with `as_raw`, `runtime` and `unheard` be queried, called back, and awaited by value
/// and by reference.
macro_rules! awaitable {
    ($type:ty, $query:ident, $add_callback:ident) => {
        impl $type {
            /// Whether the work that it stands for by now has finished, or its failure.
            pub fn query(&self) -> Result<bool> {
                self.query_unheard().or_else(|error| self.unheard().give(Err(error)))
            }

            /// Calls back on a runtime thread with the outcome of the work that it stands for by
            /// now. Nothing waits for that.
            pub fn add_callback(
                &self,
                callback: impl FnOnce(Result<()>) + Send + 'static,
            ) -> Result<()> {
                let unheard = self.unheard().clone();
                self.subscribe(move |outcome| callback(unheard.give(outcome)))
            }

            pub(crate) fn query_unheard(&self) -> Result<bool> {
                let mut done = 0;
                // SAFETY: the output is a local.
                unsafe { call!(self.runtime(), $query(self.as_raw(), &mut done)) }?;
                Ok(done != 0)
            }

            fn subscribe(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
                let (runtime, raw) = (self.runtime(), self.as_raw());
                let (run, data, destructor) = $crate::closure::pack_callback(callback);
                // SAFETY: the function, its data and the destructor belong together.
                unsafe { call!(runtime, $add_callback(raw, run, data.hand_over(), destructor)) }
            }
        }

        impl IntoFuture for &$type {
            type Output = Result<()>;
            type IntoFuture = Completion;

            fn into_future(self) -> Completion {
                Completion::new(self.unheard().clone(), self.query_unheard(), |signal| {
                    self.subscribe(|outcome| signal.send(outcome))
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
