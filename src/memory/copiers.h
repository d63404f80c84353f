// Threads that share a memcpy. Starting one takes longer than copying a megabyte, so they stay for a few seconds.
#pragma once

#include "base/types.h"

// The caller copies too, and never waits for a thread that has not begun.
void copy_in_parallel(void *to, const void *from, u64 size);
