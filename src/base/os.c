#include "base/os.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"

typedef struct {
    void (*job)(void *, size_t);
    void *context;
    size_t count;
    atomic_size_t next;
} Jobs;

static void *take_jobs(void *argument) {
    Jobs *jobs = argument;
    for (size_t i = jobs->next++; i < jobs->count; i = jobs->next++) jobs->job(jobs->context, i);
    return nullptr;
}

bool os_wait(Condition *condition, Mutex *held, int seconds) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += seconds;
    return !pthread_cond_timedwait(condition, held, &limit);
}

size_t os_processors() {
    cpu_set_t allowed;
    return (size_t)(sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                   : CPU_COUNT(&allowed));
}

bool os_start_thread(void *(*function)(void *)) {
    pthread_t thread;
    return !pthread_create(&thread, nullptr, function, nullptr) && !pthread_detach(thread);
}

void os_in_parallel(size_t count, void (*job)(void *, size_t), void *context) {
    Jobs jobs = {job, context, count, 0};
    pthread_t threads[31];
    const size_t wanted = clamped(smaller(count, os_processors()), 1, COUNT_OF(threads) + 1) - 1;
    size_t started = 0;
    while (started < wanted && !pthread_create(&threads[started], nullptr, take_jobs, &jobs)) started++;
    take_jobs(&jobs);
    while (started) pthread_join(threads[--started], nullptr);
}

double os_seconds() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void *os_load_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
void *os_loaded_library(const char *name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); }
void *os_symbol(void *library, const char *name) { return dlsym(library, name); }

void *os_library_holding(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? os_loaded_library(info.dli_fname) : nullptr;
}

const char *os_symbols(void *library, const char *names, void *functions) {
    for (char *slot = functions; *names; names += strlen(names) + 1, slot += sizeof(void *)) {
        void *function = dlsym(library, names);
        if (!function) return names;
        memcpy(slot, &function, sizeof function);
    }
    return nullptr;
}

void *os_read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rbe");
    if (!file) return nullptr;
    char *bytes = nullptr, chunk[16384];
    FILE *copy = open_memstream(&bytes, size);
    while (copy && !feof(file) && !ferror(file)) fwrite(chunk, 1, fread(chunk, 1, sizeof chunk, file), copy);
    if (copy) fclose(copy);
    fclose(file);
    return bytes;
}

u64 os_available_memory() {
    static const char LABEL[] = "MemAvailable:";
    size_t size;
    char *text = os_read_file("/proc/meminfo", &size);
    const char *line = text ? strstr(text, LABEL) : nullptr;
    const u64 bytes = line ? KIB(strtoull(line + strlen(LABEL), nullptr, 10)) : UINT64_MAX;
    free(text);
    return bytes;
}

void *os_read_private_file(const char *path, u64 most_bytes, size_t *size) {
    const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); // a pipe would block
    if (file < 0) return nullptr;
    struct stat status;
    const bool plain = !fstat(file, &status) && S_ISREG(status.st_mode) && (u64)status.st_size <= most_bytes;
    const bool foreign =
        plain && ((status.st_uid && status.st_uid != geteuid()) || status.st_mode & (S_IWGRP | S_IWOTH));
    void *bytes = plain && !foreign ? allocate_zeroed((size_t)status.st_size, 1) : nullptr;
    const ssize_t count = bytes ? read(file, bytes, (size_t)status.st_size) : 0;
    *size = count > 0 ? (size_t)count : 0;
    close(file);
    errno = foreign ? EPERM : 0;
    return bytes;
}

char *os_command_line(size_t *size) { return os_read_file("/proc/self/cmdline", size); }

char *os_user_cache_folder(const char *name) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char *path;
    if (cache && *cache) return asprintf(&path, "%s/%s", cache, name) < 0 ? nullptr : path;
    return home && asprintf(&path, "%s/.cache/%s", home, name) >= 0 ? path : nullptr;
}

bool os_make_folder(const char *path) {
    char prefix[PATH_MAX];
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/') continue;
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (mkdir(prefix, 0700) && errno != EEXIST) return false;
    }
    return true;
}

typedef struct {
    time_t read;
    u64 bytes;
    char name[NAME_MAX + 1];
} FolderEntry;

static int newest_first(const void *a, const void *b) {
    const time_t x = ((const FolderEntry *)a)->read, y = ((const FolderEntry *)b)->read;
    return (x < y) - (x > y);
}

FolderUse os_trim_folder(const char *path, const char *pattern, u64 most_bytes) {
    const int place = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = place < 0 ? nullptr : fdopendir(place);
    if (!folder) return (FolderUse){.error = errno == ENOENT ? 0 : errno};
    LIST(FolderEntry) files = {};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (fnmatch(pattern, entry->d_name, 0) || fstatat(place, entry->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
        FolderEntry file = {status.st_atime, (u64)status.st_size, ""};
        snprintf(file.name, sizeof file.name, "%s", entry->d_name);
        if (!APPEND(files, file)) break;
    }
    if (files.items) qsort(files.items, files.count, sizeof(FolderEntry), newest_first);
    u64 total = 0;
    FolderUse left = {};
    for (size_t i = 0; files.items && i < files.count; i++) {
        const bool fits = (total += files.items[i].bytes) < most_bytes;
        if (!fits && (!unlinkat(place, files.items[i].name, 0) || errno == ENOENT)) continue;
        if (!fits) left.error = errno;
        left.files++, left.bytes += files.items[i].bytes;
    }
    closedir(folder);
    free(files.items);
    return left;
}

bool os_replace_file(const char *path, const void *bytes, size_t size) {
    char temporary[PATH_MAX];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    const int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) return false;
    const bool written = os_write_at(file, 0, bytes, size);
    if (!close(file) && written && !rename(temporary, path)) return true;
    const int error = errno;
    unlink(temporary);
    errno = error;
    return false;
}

bool os_can_write(const char *path) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const int file = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 ? !close(file) : errno == ENOENT && !access(dirname(copy), W_OK);
}

bool os_write_at(int file, u64 offset, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count <= 0) return false;
        done += (size_t)count;
    }
    return true;
}

int os_claim_file(const char *path) {
    const int file = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
    if (file < 0 || ((!flock(file, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) && !ftruncate(file, 0))) return file;
    const int error = errno;
    close(file);
    errno = error;
    return -1;
}

int os_process_id() { return getpid(); }
