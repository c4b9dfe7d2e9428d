//! Who is calling: an asyncio task, or else a thread. A flush answers for its caller's own messages.

use aconn_core::os::fork_generation;
use pyo3::ffi::{PyDict_Next, PyObject};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

thread_local! {
    /// A thread has an id too, since another thread may publish an offer of its own that had to wait.
    static THREAD_ID: u64 = new_id();
    /// The same, but only while the thread has offered since it last flushed.
    static OFFERING_ID: Cell<Option<u64>> = const { Cell::new(None) };
    /// The task that last called on this thread.
    static LAST_TASK: Cell<Option<KnownTask>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct KnownTask {
    /// Only ever compared. Once `FREED_TASKS` has changed, it may be another task's.
    address: *mut PyObject,
    freed_tasks: u64,
    /// In a forked child, the task that forked seems to be running for ever.
    fork_generation: u32,
    id: u64,
}

static FREED_TASKS: AtomicU64 = AtomicU64::new(0);

/// Lasts as long as its task.
#[pyclass(frozen, module = "aconn._native")]
struct TaskId(u64);

impl Drop for TaskId {
    fn drop(&mut self) {
        FREED_TASKS.fetch_add(1, Relaxed);
    }
}

struct Asyncio {
    /// The task that each event loop is running at this moment. Python 3.14 keeps that elsewhere.
    ///
    /// Asking asyncio costs a good part of an offer, and in Python 3.11 several offers. Looking in here does not.
    running_tasks: Option<Py<PyDict>>,
    running_loop: Py<PyAny>,
    current_task: Py<PyAny>,
    /// A `TaskId` for each task that has called, which is held weakly.
    ids: Py<PyAny>,
    /// A context variable with the task's id. `asyncio.to_thread` takes a copy of it to the thread.
    context_task: Py<PyAny>,
    /// A context variable with the id of the thread that last flushed in that context, and whom it stood in for.
    context_flush: Py<PyAny>,
}

impl Asyncio {
    #[cold]
    fn import(py: Python) -> PyResult<Self> {
        let (asyncio, variable) = (py.import("asyncio")?, py.import("contextvars")?.getattr("ContextVar")?);
        let running_tasks = match py.version_info() < (3, 14) {
            true => Some(asyncio.getattr("tasks")?.getattr("_current_tasks")?.extract()?),
            false => None,
        };
        Ok(Self {
            running_tasks,
            running_loop: asyncio.getattr("_get_running_loop")?.unbind(),
            current_task: asyncio.getattr("current_task")?.unbind(),
            ids: py.import("weakref")?.call_method0("WeakKeyDictionary")?.unbind(),
            context_task: variable.call1(("aconn_task",))?.unbind(),
            context_flush: variable.call1(("aconn_flush",))?.unbind(),
        })
    }

    #[inline]
    fn get(py: Python) -> PyResult<&'static Self> {
        static ASYNCIO: PyOnceLock<Asyncio> = PyOnceLock::new();
        ASYNCIO.get_or_try_init(py, || Self::import(py))
    }

    /// None outside a task.
    #[inline(always)]
    fn task_id(&self, py: Python) -> PyResult<Option<u64>> {
        let Some(running) = &self.running_tasks else { return self.ask_for_task_id(py) };
        if running.bind(py).is_empty() {
            return Ok(None);
        }
        if let Some(last) = last_task() {
            let (mut cursor, mut task) = (0, null_mut());
            // SAFETY: it is a dictionary, and nothing changes it while this thread has the interpreter.
            while unsafe { PyDict_Next(running.as_ptr(), &raw mut cursor, null_mut(), &raw mut task) } != 0 {
                if task == last.address {
                    return Ok(Some(last.id));
                }
            }
        }
        self.ask_for_task_id(py)
    }

    #[inline(never)]
    fn ask_for_task_id(&self, py: Python) -> PyResult<Option<u64>> {
        let running_loop = self.running_loop.bind(py).call0()?;
        if running_loop.is_none() {
            return Ok(None);
        }
        let task = self.current_task.bind(py).call1((running_loop,))?;
        if task.is_none() {
            return Ok(None);
        }
        if let Some(last) = last_task().filter(|last| last.address == task.as_ptr()) {
            return Ok(Some(last.id));
        }
        let id = match self.ids.bind(py).call_method1(intern!(py, "get"), (&task,))?.cast::<TaskId>() {
            Ok(known) => known.get().0,
            Err(_) => self.add_task(&task)?,
        };
        LAST_TASK.set(Some(KnownTask {
            address: task.as_ptr(),
            freed_tasks: FREED_TASKS.load(Relaxed),
            fork_generation: fork_generation(),
            id,
        }));
        Ok(Some(id))
    }

    fn add_task(&self, task: &Bound<PyAny>) -> PyResult<u64> {
        let (py, id) = (task.py(), new_id());
        self.ids.bind(py).set_item(task, TaskId(id))?;
        self.context_task.call_method1(py, intern!(py, "set"), (id,))?;
        Ok(id)
    }
}

#[inline(always)]
fn last_task() -> Option<KnownTask> {
    LAST_TASK
        .get()
        .filter(|last| last.freed_tasks == FREED_TASKS.load(Relaxed) && last.fork_generation == fork_generation())
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// The id to give the core with an offer.
#[inline(always)]
pub fn of_offer(py: Python) -> PyResult<u64> {
    Ok(Asyncio::get(py)?.task_id(py)?.or_else(|| OFFERING_ID.get()).unwrap_or_else(begin_offering))
}

#[cold]
fn begin_offering() -> u64 {
    let id = THREAD_ID.with(|id| *id);
    OFFERING_ID.set(Some(id));
    id
}

/// Whose messages a flush answers for.
pub struct Flusher {
    pub id: u64,
    /// A thread with no new messages of its own may be flushing for a task, as under `asyncio.to_thread`. This is that
    /// task. If it is not known, this is a new caller, whom the core tells whether the sink's last message was lost.
    pub stands_in_for: Option<u64>,
}

pub fn of_flush(py: Python) -> PyResult<Flusher> {
    let asyncio = Asyncio::get(py)?;
    if let Some(id) = asyncio.task_id(py)? {
        return Ok(Flusher { id, stands_in_for: None });
    }
    let (id, has_offered) = (THREAD_ID.with(|id| *id), OFFERING_ID.take().is_some());
    let before: (u64, Option<u64>) =
        asyncio.context_flush.call_method1(py, intern!(py, "get"), ((0, 0),))?.extract(py)?;
    let stands_in_for = match before {
        _ if has_offered => None,
        (thread, stood_in_for) if thread == id => stood_in_for,
        _ => Some(asyncio.context_task.call_method1(py, intern!(py, "get"), (new_id(),))?.extract(py)?),
    };
    if before != (id, stands_in_for) {
        asyncio.context_flush.call_method1(py, "set", ((id, stands_in_for),))?;
    }
    Ok(Flusher { id, stands_in_for })
}
