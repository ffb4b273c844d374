// Prints one CPython's row of lib/catalog/python_layouts.def, from its own headers.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

// clang-format off
#if PY_MINOR_VERSION >= 13
#define AT(member) offsetof(_Py_DebugOffsets, member)
static const size_t kRow[] = {AT(runtime_state.interpreters_head),
                              AT(interpreter_state.next),
                              AT(interpreter_state.threads_head),
                              AT(thread_state.next),
                              AT(thread_state.thread_id),
                              AT(thread_state.current_frame),
                              AT(interpreter_frame.previous),
                              AT(interpreter_frame.executable),
                              AT(interpreter_frame.instr_ptr),
                              AT(interpreter_frame.owner),
                              AT(code_object.filename),
                              AT(code_object.qualname),
                              AT(code_object.linetable),
                              AT(code_object.firstlineno),
                              AT(code_object.co_code_adaptive),
                              AT(unicode_object.asciiobject_size),
#if PY_MINOR_VERSION >= 14
                              AT(interpreter_frame.tlbc_index), AT(code_object.co_tlbc)};
#else
                              0, 0};
#endif
#else
static const size_t kRow[] = {offsetof(_PyRuntimeState, interpreters.head),
                              offsetof(PyInterpreterState, next),
#if PY_MINOR_VERSION >= 11
                              offsetof(PyInterpreterState, threads.head),
                              offsetof(PyThreadState, next),
                              offsetof(PyThreadState, thread_id),
                              offsetof(PyThreadState, cframe),
                              offsetof(_PyInterpreterFrame, previous),
                              offsetof(_PyInterpreterFrame, f_code),
                              offsetof(_PyInterpreterFrame, prev_instr),
#if PY_MINOR_VERSION == 11
                              offsetof(_PyInterpreterFrame, is_entry),
#else
                               offsetof(_PyInterpreterFrame, owner),
#endif
                              offsetof(PyCodeObject, co_filename),
                              offsetof(PyCodeObject, co_qualname),
                              offsetof(PyCodeObject, co_linetable),
                              offsetof(PyCodeObject, co_firstlineno),
                              offsetof(PyCodeObject, co_code_adaptive),
#else
                               offsetof(PyInterpreterState, tstate_head),
                               offsetof(PyThreadState, next),
                               offsetof(PyThreadState, thread_id),
                               offsetof(PyThreadState, frame),
                               offsetof(PyFrameObject, f_back),
                               offsetof(PyFrameObject, f_code),
                               offsetof(PyFrameObject, f_lasti),
                               0,
                               offsetof(PyCodeObject, co_filename),
                               offsetof(PyCodeObject, co_name),
#if PY_MINOR_VERSION == 10
                               offsetof(PyCodeObject, co_linetable),
#else
                               offsetof(PyCodeObject, co_lnotab),
#endif
                               offsetof(PyCodeObject, co_firstlineno),
                               0,
#endif
                              sizeof(PyASCIIObject), 0, 0};
#endif
// clang-format on

int main(void) {
  printf("PYTHON_LAYOUT(%d", PY_MINOR_VERSION);
  for (size_t i = 0; i < sizeof(kRow) / sizeof(kRow[0]); ++i) printf(", %zu", kRow[i]);
  printf(")\n");
  return 0;
}
