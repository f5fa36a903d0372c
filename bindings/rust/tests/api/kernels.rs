use se_runtime::*;

use crate::support::*;

/// `y += a * x`, by way of local memory.
struct Axpy;

impl HostKernel for Axpy {
    const NAME: &str = "axpy";
    const PARAMS: &[Param] = &[Param::scalar::<f32>(), Param::Buffer, Param::Buffer, Param::Local];

    fn run(at: &Workgroup<'_>) -> Result<()> {
        let a = at.scalar::<f32>(0)?;
        let (x, y, local) = (at.slice::<f32>(1)?, at.slice::<f32>(2)?, at.slice::<f32>(3)?);
        let first = (at.group[0] * at.group_size[0]) as usize;
        for (item, product) in (first..x.len()).zip(local) {
            product.set(a * x[item].get());
            y[item].set(y[item].get() + product.get());
        }
        Ok(())
    }
}

/// Each workgroup writes its place in the grid.
struct Place;

impl HostKernel for Place {
    const NAME: &str = "place";
    const PARAMS: &[Param] = &[Param::Buffer];

    fn run(at: &Workgroup<'_>) -> Result<()> {
        let ([x, y, z], [width, height, _]) = (at.group, at.groups);
        at.slice(0)?[(x + width * (y + height * z)) as usize].set(at.group);
        Ok(())
    }
}

/// Reads its arguments as what they are not.
struct Confused;

impl HostKernel for Confused {
    const NAME: &str = "confused";
    const PARAMS: &[Param] = &[Param::scalar::<u32>(), Param::Buffer];

    fn run(at: &Workgroup<'_>) -> Result<()> {
        assert_error(at.slice::<u32>(0), Code::InvalidArgument, "0 is not a slice of u32");
        assert_error(at.scalar::<u64>(0), Code::InvalidArgument, "0 is not a scalar of u64");
        assert_error(at.scalar::<u32>(1), Code::InvalidArgument, "1 is not a scalar");
        assert_error(at.slice::<u32>(1), Code::InvalidArgument, "aligned");
        assert_error(at.slice::<[u8; 3]>(1), Code::InvalidArgument, "whole");
        at.scalar::<u8>(2).map(drop)
    }
}

#[test]
fn a_kernel_gets_scalars_buffers_and_local_memory() -> Result<()> {
    let (executor, stream) = open()?;
    let kernel = executor.load_host_kernel::<Axpy>()?;
    assert_eq!(kernel.describe()?.params.as_deref(), Some(Axpy::PARAMS));
    let (x, y) = (upload(&executor, &[1f32, 2., 3., 4., 5.])?, upload(&executor, &[10f32; 5])?);
    let gate = Gate::on(&stream)?;
    let args = [Arg::scalar(&2f32), Arg::read(&x), Arg::read_write(&y), Arg::local::<f32>(2)];
    // SAFETY: each workgroup has elements of its own.
    unsafe { stream.launch(&kernel, LaunchDims::new([3], [2]), &args) }?;
    drop((kernel, x));
    gate.open();
    assert_eq!(download(&stream, &y)?, [12., 14., 16., 18., 20.]);
    Ok(())
}

#[test]
fn a_grid_has_three_dimensions() -> Result<()> {
    let (executor, stream) = open()?;
    let (kernel, places) =
        (executor.load_host_kernel::<Place>()?, executor.allocate::<[u32; 3]>(24)?);
    // SAFETY: each workgroup has an element of its own.
    unsafe { stream.launch(&kernel, LaunchDims::new([2, 3, 4], [1; 3]), &[Arg::write(&places)]) }?;
    let expected: Vec<_> = (0..24u32).map(|i| [i % 2, i / 2 % 3, i / 6]).collect();
    assert_eq!(download(&stream, &places)?, expected);
    Ok(())
}

#[test]
fn an_index_out_of_bounds_fails_the_launch() -> Result<()> {
    let (executor, stream) = open()?;
    let (kernel, places) =
        (executor.load_host_kernel::<Place>()?, executor.allocate::<[u32; 3]>(0)?);
    // SAFETY: it touches nothing.
    unsafe { stream.launch(&kernel, LaunchDims::new([1], [1]), &[Arg::write(&places)]) }?;
    assert_error(stream.synchronize(), Code::Internal, "panicked: index out of bounds");
    Ok(())
}

#[test]
fn a_kernel_cannot_misread_its_arguments() -> Result<()> {
    let (executor, stream) = open()?;
    let (kernel, bytes) = (executor.load_host_kernel::<Confused>()?, upload(&executor, &[0u8; 5])?);
    let args = [Arg::scalar(&1u32), Arg::read(bytes.slice(1..)?)];
    // SAFETY: it touches nothing.
    unsafe { stream.launch(&kernel, LaunchDims::new([1], [1]), &args) }?;
    assert_error(stream.synchronize(), Code::InvalidArgument, "argument 2 is not a scalar of u8");
    Ok(())
}

#[test]
fn wrong_arguments_are_refused_and_leave_the_stream_healthy() -> Result<()> {
    let (executor, stream) = open()?;
    let (kernel, dims) = (executor.load_host_kernel::<Place>()?, LaunchDims::new([1], [1]));
    for args in [&[][..], &[Arg::scalar(&0u64)]] {
        // SAFETY: it is not launched.
        assert_error(unsafe { stream.launch(&kernel, dims, args) }, Code::InvalidArgument, "place");
    }
    stream.synchronize()
}

#[test]
fn a_module_names_the_format_or_kernel_that_it_lacks() -> Result<()> {
    let (executor, _) = open_with(ExecutorOptions { device: Some("host"), ..Default::default() })?;
    // SAFETY: the first is refused, and the second is a table that ends at once.
    unsafe {
        assert!(executor.load_module("cobol", b"x").unwrap_err().message().contains("cobol"));
        let module = executor.load_module("host-table", &[0; size_of::<sys::SE_HostKernel>()])?;
        assert_error(module.kernel("absent"), Code::NotFound, "absent");
    }
    Ok(())
}
