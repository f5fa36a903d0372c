//! A program of its own, since quiescing stops every executor in it.

use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use se_runtime::{Code, Result, Runtime};

#[test]
fn after_quiescing_no_closure_is_called_or_dropped() -> Result<()> {
    let runtime = Runtime::load()?;
    let executor = runtime.open()?;
    let stream = executor.create_stream()?;
    runtime.quiesce(Duration::MAX)?;

    let (run, ran) = mpsc::channel();
    stream.enqueue_host_function(move || {
        run.send(()).unwrap();
        Ok(())
    })?;
    assert_eq!(executor.synchronize_all().unwrap_err().code(), Code::Cancelled);
    assert_eq!(ran.try_recv(), Err(TryRecvError::Empty));
    Ok(())
}
