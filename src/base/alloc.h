// Host allocations. Each logs its failure.
#pragma once

#include "base/types.h"

void *allocate_zeroed(size_t count, size_t size);

// Makes room for `count` items in a growing array. `items` is the address of the array's pointer.
bool reserve_items(void *items, size_t *capacity, size_t count, size_t size);

#define NEW(type) ((type *)allocate_zeroed(1, sizeof(type)))
#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
#define RESERVE(list, wanted) reserve_items(&(list).items, &(list).capacity, wanted, sizeof(typeof(*(list).items)))
#define APPEND(list, item) (RESERVE(list, (list).count + 1) && ((list).items[(list).count++] = (item), true))
