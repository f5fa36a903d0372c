use std::any::type_name;
use std::fmt::Debug;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{env, process};

use se_runtime::{
    Code, DeviceMemory, Element, Error, Executor, ExecutorOptions, Result, Runtime, Stream,
};

/// Only so that a broken test ends.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn open() -> Result<(Executor, Stream)> {
    open_with(ExecutorOptions::default())
}

pub fn open_with(options: ExecutorOptions<'_>) -> Result<(Executor, Stream)> {
    let executor = Runtime::load()?.open_with(options)?;
    let stream = executor.create_stream()?;
    Ok((executor, stream))
}

pub fn upload<T: Element>(executor: &Executor, elements: &[T]) -> Result<DeviceMemory<T>> {
    let memory = executor.allocate(elements.len())?;
    executor.copy_from_host(&memory, elements)?;
    Ok(memory)
}

pub fn download<T: Element + Default>(stream: &Stream, memory: &DeviceMemory<T>) -> Result<Vec<T>> {
    stream.copy_to_host(vec![T::default(); memory.len()], memory)?.wait()
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, code: Code, text: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(error.message().contains(text), "{text:?} is not in: {error}");
}

pub fn fail(stream: &Stream) -> Result<()> {
    stream.enqueue_host_function(|| Err(Error::new(Code::DataLoss, "bad row")))
}

/// Waits for the stream's work without being told its outcome.
pub fn drain(stream: &Stream) -> Result<()> {
    let watcher = stream.executor().create_stream()?;
    watcher.wait_stream_order_only(stream)?;
    watcher.synchronize()
}

/// Runs a closure of the calling test in a process of its own, and gives its standard error.
pub fn stderr_of<F: FnOnce() -> Result<()>>(work: F) -> String {
    stderr_of_test(type_name::<F>(), work)
}

/// `closure` is the name of a closure's type, which holds that of its test.
pub fn stderr_of_test(closure: &str, work: impl FnOnce() -> Result<()>) -> String {
    const DONE: i32 = 42;
    if env::var_os("SE_TEST_CHILD").is_some() {
        work().unwrap();
        process::exit(DONE);
    }
    let test = closure.trim_start_matches("api::").trim_end_matches("::{{closure}}");
    let mut child = process::Command::new(env::current_exe().unwrap());
    let output = child.args(["--exact", test]).env("SE_TEST_CHILD", "1").output().unwrap();
    assert_eq!(output.status.code(), Some(DONE), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Holds a stream until it is opened or dropped.
pub struct Gate(Sender<()>);

impl Gate {
    /// Returns once the stream has reached the gate.
    pub fn on(stream: &Stream) -> Result<Self> {
        let (open, opened) = mpsc::channel();
        let (reach, reached) = mpsc::channel();
        stream.enqueue_host_function(move || {
            reach.send(()).unwrap();
            let _ = opened.recv();
            Ok(())
        })?;
        reached.recv_timeout(PATIENCE).unwrap();
        Ok(Self(open))
    }

    pub fn open(self) {
        self.0.send(()).unwrap();
    }
}

/// A host buffer that sends its elements away when it is dropped.
#[derive(Debug)]
pub struct Watched(Vec<u32>, Sender<Vec<u32>>);

pub fn watched(elements: &[u32]) -> (Watched, Receiver<Vec<u32>>) {
    let (sender, dropped) = mpsc::channel();
    (Watched(elements.to_vec(), sender), dropped)
}

impl AsRef<[u32]> for Watched {
    fn as_ref(&self) -> &[u32] {
        &self.0
    }
}

impl AsMut<[u32]> for Watched {
    fn as_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.1.send(self.0.clone());
        // A copy that read on would see this.
        self.0.fill(0xdead);
    }
}

struct Bell(Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// A waker, and where its wake-ups arrive.
pub fn bell() -> (Waker, Receiver<()>) {
    let (ring, rung) = mpsc::channel();
    (Arc::new(Bell(ring)).into(), rung)
}

pub fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let (waker, rung) = bell();
    loop {
        if let Poll::Ready(output) = poll(&mut future, &waker) {
            return output;
        }
        rung.recv_timeout(PATIENCE).unwrap();
    }
}
