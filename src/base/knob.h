#pragma once
#include <stdlib.h>
#define knob(name, fallback)                                                                                           \
    ({                                                                                                                 \
        static const char *text_;                                                                                      \
        static int read_;                                                                                              \
        if (!read_) text_ = getenv("K_" name), read_ = 1;                                                              \
        text_ ? (u64)atol(text_) : (u64)(fallback);                                                                    \
    })
