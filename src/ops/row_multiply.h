// For the kernels that include kernels/prelude/row_multiply.h.
#pragma once

#include "args/panel.h"
#include "driver/tier.h"
#include "ops/builder.h"

// The sums do not fit the usual registers of Intel's threads.
static inline u64 row_multiply_registers(const Adapter *adapter) { return adapter->dpas_width ? 256 : 0; }

static inline void define_row_multiply(Builder *b) {
    constant(b, "DPAS", b->adapter->dpas_width);
    constant(b, "WMMA", b->adapter->wmma);
    constant(b, "MFMA", b->adapter->mfma);
}
