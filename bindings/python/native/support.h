/* What the Python package cannot do in Python, or not fast enough. */
#ifndef SE_BINDINGS_PYTHON_NATIVE_SUPPORT_H_
#define SE_BINDINGS_PYTHON_NATIVE_SUPPORT_H_

#include <stdint.h>

/* An SE_DestructorFn that only notes its argument. One in Python would fight
 * the enqueuing thread for the interpreter's lock after every operation. */
void se_python_note_finished(void* token);
/* Returns once a token has been noted and not yet taken. */
void se_python_await_finished(void);
/* Takes up to capacity tokens, in any order, and gives their number. */
uint64_t se_python_take_finished(uintptr_t* tokens, uint64_t capacity);
/* For the child of a fork, where the lock may be held by nobody. */
void se_python_forget_finished(void);

/* The destructor of a DLPack capsule: deletes a tensor that no consumer took.
 * It may run while an exception is being raised, which Python code cannot. */
void se_python_destroy_capsule(void* capsule);

/* The PyMethodDef of a function in copies.c, by the name of its entry. */
const void* se_python_find_method(const char* name);

#endif /* SE_BINDINGS_PYTHON_NATIVE_SUPPORT_H_ */
