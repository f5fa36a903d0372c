"""Cycles, finalizers, kept exceptions and a close on another thread."""

import ctypes
import gc
import mmap
import queue
import sys
import weakref

import numpy as np
import pytest
import se_runtime as se
from helpers import PATIENCE, Maps, collect_until, run_script
from se_runtime import _handle

MIB = 1 << 20


def as_garbage(*objects):
    cycle = list(objects)
    cycle.append(cycle)


class Owner(Maps):
    def hook(self, *_):
        pass


def own_report_handler(owner, _host):
    owner.dev = se.open("host:0", on_report=owner.hook)
    # The package cannot see what an array of NumPy holds.
    owner.array, owner.stream = np.from_dlpack(owner.dev.allocate(8)), owner.dev.stream()


def own_closed_executor(owner, _host):
    with se.open("host:0", on_report=lambda _: owner) as dev:
        owner.buffer = dev.allocate(8)


def own_visitor(owner, host):
    owner.allocator = host.create_allocator(se.AllocatorOptions(on_allocate=owner.hook))
    owner.view = owner.allocator.allocate(8).host_view()


def own_pressure_hook(owner, host):
    allocator = host.create_allocator()
    owner.buffer = allocator.allocate(8)
    allocator.set_pressure_hook(owner.hook)


def own_hook_through_a_generator(owner, _host):
    def batches():
        yield max(owner, (yield))

    owner.batches = batches()
    next(owner.batches)
    owner.dev = se.open("host:0", on_report=owner.hook)


def own_recorded_function(owner, host):
    owner.commands = host.command_buffer()
    owner.commands.call(owner.hook)


def own_source(owner, _host):
    options = se.AllocatorOptions(source=owner, on_free=owner.hook)
    owner.dev = se.open("host:0", device_allocator=options, pinned_allocator=options)
    owner.buffer, owner.stream = owner.dev.allocate(8), owner.dev.stream()


def own_import(owner, host):
    owner.buffer = host.import_memory(owner.allocate(8, 1), 8, owner=owner)
    owner.commands, owner.tracker = host.command_buffer(), se.Tracker()
    owner.commands.fill(owner.buffer, 1)
    owner.tracker.register(host.stream_pool().borrow(), results=[owner.buffer])


def own_pinned_memory(owner, host):
    memory = type("Memory", (bytearray,), {})(8)
    memory.owner, owner.buffer = owner, host.pin(memory)


WAYS_TO_OWN = [value for name, value in globals().copy().items() if name.startswith("own_")]


@pytest.mark.parametrize("own", WAYS_TO_OWN)
def test_an_object_that_gives_itself_to_what_it_owns_is_collected(host, own):
    owner = Owner()
    owner.cache = host.allocate(8)
    own(owner, host)
    alive = weakref.ref(owner)
    del owner
    collect_until(lambda: alive() is None and host.memory_stats().live_count == 0)


@pytest.mark.parametrize("own", WAYS_TO_OWN)
def test_an_object_that_is_still_in_use_keeps_all_that_it_owns(host, own):
    owner = Owner()
    own(owner, host)
    gc.collect()
    assert not [each for each in vars(owner).values() if "released" in repr(each)]


def test_a_hook_lives_while_any_buffer_of_its_executor_does():
    reports, owner = [], Owner()
    owner.dev = se.open(checks="guards", on_report=lambda report, _=owner: reports.append(report))
    x, alive = owner.dev.allocate(13), weakref.ref(owner)
    del owner
    gc.collect()
    ctypes.memset(x.info.host_address + 13, 0, 1)
    assert alive().dev.allocator.check() == len(reports) == 1


def test_an_owner_that_its_finalizer_revives_works_as_before():
    revived, reports = [], []

    class Reviving:
        def __init__(self):
            self.dev = se.open(checks="races", on_report=lambda report: self.note(report))
            self.x, self.commands = self.dev.allocate(2), self.dev.command_buffer()
            self.commands.call(self.note, "recorded")
            self.commands.finalize()

        def note(self, report):
            reports.append(getattr(report, "key", report))

        def __del__(self):
            stream = self.dev.stream()
            stream.submit(self.commands)
            stream.synchronize()
            revived.append(self)

    Reviving()
    gc.collect()
    (owner,) = revived
    for value in 1, 2:
        owner.dev.stream().fill(owner.x, value)
    assert reports == ["recorded", "race-write-write"]


class Finalized(Maps):
    """Would unmap its memory in its finalizer."""

    def __init__(self, events):
        super().__init__()
        self.events = events

    def free(self, region, size):
        self.events.put("freed")
        super().free(region, size)

    def __del__(self):
        self.events.put("finalized")


@pytest.mark.parametrize("owns_the_buffer", [False, True])
@pytest.mark.parametrize("is_source", [False, True])
def test_an_owner_of_memory_is_finalized_only_after_its_work(
    host, gate, is_source, owns_the_buffer
):
    events, stream = queue.SimpleQueue(), host.stream()
    owner = Finalized(events)
    if is_source:
        x = host.create_allocator(se.AllocatorOptions(source=owner)).allocate(MIB)
    else:
        x = host.import_memory(owner.allocate(MIB, 1), MIB, owner=owner)
    owner.buffer = x if owns_the_buffer else None
    stream.call(gate)
    stream.fill(x, 1)
    as_garbage(x)
    del x, owner
    gc.collect()
    gc.collect()
    assert events.empty()
    gate.open()
    for expected in ["freed"] * is_source + ["finalized"]:
        assert events.get(timeout=PATIENCE) == expected


def test_a_source_keeps_the_buffer_that_it_cuts_its_regions_from(host, gate):
    class Arena:
        def __init__(self):
            self.memory = host.allocate(MIB)
            self.x = host.create_allocator(
                se.AllocatorOptions(source=self, strategy="direct")
            ).allocate(64)

        def allocate(self, _size, _alignment):
            return self.memory.info.host_address

        def free(self, _region, _size):
            pass

    host.stream().call(gate, uses=[Arena().x])
    gc.collect()
    assert host.memory_stats().live_count == 1
    gate.open()
    collect_until(lambda: host.memory_stats().live_count == 0)


def test_a_finalizer_in_a_cycle_finds_everything_open():
    seen = []

    class Log:
        def __del__(self):
            self.stream.fill(self.x[:2], 8)
            seen.extend([self.x[:4].tobytes(), bytes(self.view[-2:]), self.dev.memory_stats()])

    dev = se.open("host:0")
    x, stream = dev.allocate(8 * MIB), dev.stream()
    stream.fill(x, 7)
    view = x.host_view()
    log = Log()  # made last, and so finalized last
    log.dev, log.x, log.stream, log.view, log.me = dev, x, stream, view, log
    del dev, x, stream, view, log
    gc.collect()
    assert (*seen[:2], seen[2].live_count) == (b"\x08\x08\7\7", b"\7\7", 1)


@pytest.mark.parametrize(
    "call",
    [
        "dev.copy(x, memory)",
        "dev.copy(memory, x)",
        "dev.stream().copy(x, memory, label='long way')",
        "dev.stream().fill(x, memory)",
        "dev.load_module('host-object', memory)",
        "dev.pin(memory, label='long' * 2000)",
    ],
)
def test_a_refusal_that_is_kept_in_a_cycle_is_collected_safely(call):
    script = f"""
        import gc, se_runtime as se
        dev = se.open("host:0")
        x = dev.allocate(8)
        def job(memory):
            try:
                {call}
            except se.Error as refusal:
                kept = refusal
                print("refused")
        for wrap in lambda memory: memory, memoryview:
            job(wrap(bytearray(7)))
            gc.collect()
            dev.synchronize()
            gc.collect()
    """
    assert run_script(script) == "refused\n" * 2


@pytest.mark.parametrize("label", [None, "the long way"])
def test_a_refusal_that_is_kept_borrows_nothing(host, label):
    with mmap.mmap(-1, 7) as mapped, pytest.raises(se.InvalidArgumentError):
        host.stream().copy(host.allocate(8), mapped, label=label)  # or closing would fail


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (se.Executor.stream, "name"),
        (se.Executor.command_buffer, "label"),
        (lambda dev, name: dev.create_allocator(se.AllocatorOptions(name=name)), "name"),
    ],
)
def test_a_description_survives_a_close_in_its_midst(host, monkeypatch, make, field):
    name, read = "n" * 3000, _handle.from_struct
    described = make(host, name)

    def close_then_read(kind, struct):
        monkeypatch.undo()
        described.close()
        host.synchronize()
        others = [make(host, "x" * 3000) for _ in range(8)]
        return others and read(kind, struct)

    monkeypatch.setattr(_handle, "from_struct", close_then_read)
    assert getattr(described.info, field) == name
    assert "released" in repr(described)


def test_a_record_in_the_midst_of_another_ends_no_loan_early(host, gate):
    blocked, idle, event, memory = host.stream(), host.stream(), host.event(), bytearray(4)
    blocked.call(gate)
    blocked.copy(memory, host.allocate(4))

    def record_after_the_call(frame, kind, function):
        if kind == "c_return" and function.__name__ == "entry":
            sys.setprofile(None)
            idle.record(event)

    sys.setprofile(record_after_the_call)
    blocked.record(event)
    event.synchronize(0)
    with pytest.raises(BufferError):
        memory.clear()
