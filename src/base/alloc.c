#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static void *checked(void *memory, size_t bytes) {
    if (!memory) log_error("out of host memory for %zu bytes; close other programs or use a smaller model", bytes);
    return memory;
}

void *allocate_zeroed(size_t count, size_t size) { return checked(calloc(larger(count, 1), size), count * size); }

bool reserve_items(void *items, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity) return true;
    const size_t wanted = larger(count, 2 * *capacity);
    void *old;
    memcpy(&old, items, sizeof old);
    void *grown = checked(reallocarray(old, wanted, size), wanted * size);
    if (!grown) return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
