// Every call to the operating system.
#pragma once

#include <pthread.h>

#include "base/types.h"

typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_once_t Once;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#define ONCE_INITIALIZER PTHREAD_ONCE_INIT

static inline void os_lock(Mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void os_unlock(Mutex *mutex) { pthread_mutex_unlock(mutex); }
static inline void os_once(Once *once, void (*function)()) { pthread_once(once, function); }

static inline void os_wake_all(Condition *condition) { pthread_cond_broadcast(condition); }
bool os_wait(Condition *condition, Mutex *held, int seconds); // false if nobody woke it

size_t os_processors();                          // that this process may use
bool os_start_thread(void *(*function)(void *)); // nobody joins it

// Calls job(context, i) for each i below count, on as many threads as there are processors.
void os_in_parallel(size_t count, void (*job)(void *context, size_t i), void *context);

double os_seconds();

// In bytes, counting caches that the system would give up. UINT64_MAX if unknown.
u64 os_available_memory();

// Libraries stay loaded for good.
void *os_load_library(const char *name);
void *os_loaded_library(const char *name); // nullptr unless the process has it already; a nullptr name is the program
void *os_library_holding(const void *address);
void *os_symbol(void *library, const char *name);

// Looks up a list of names, each ended by a zero, into consecutive pointers. Returns the first that is missing, or
// nullptr.
const char *os_symbols(void *library, const char *names, void *functions);

// The caller frees what these return. nullptr on failure.
void *os_read_file(const char *path, size_t *size);
char *os_command_line(size_t *size); // the arguments, each ended by a zero
char *os_user_cache_folder(const char *name);

// Likewise, but only a plain file of at most that size. Sets errno to EPERM if another user could have written it.
void *os_read_private_file(const char *path, u64 most_bytes, size_t *size);

// With its parents, for this user alone. Sets errno on failure.
bool os_make_folder(const char *path);

typedef struct {
    u64 files, bytes;
    int error; // an errno, if the folder could not be read or a file not deleted
} FolderUse;

// Deletes the files that were read longest ago, until those whose names match the pattern fit. Returns what is left.
FolderUse os_trim_folder(const char *path, const char *pattern, u64 most_bytes);

// Readers see the old file or the whole new one.
bool os_replace_file(const char *path, const void *bytes, size_t size);

// These three set errno on failure.
bool os_can_write(const char *path); // whether or not the file exists yet
bool os_write_at(int file, u64 offset, const void *bytes, size_t size);
int os_claim_file(const char *path); // opens and empties it, unless another process has claimed it: EWOULDBLOCK

int os_process_id();
